/* An open-addressing hash map with linear probing and no tombstones. */
#include "containers.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *allocate(size_t count, size_t size) {
    void *block = calloc(count, size);
    if (!block) {
        fputs("out of memory\n", stderr);
        exit(2);
    }
    return block;
}

static uint32_t hash_text(const char *text) {
    uint32_t hash = 1;
    while (*text) hash = hash * 131 + (unsigned char)*text++;
    for (int round = 0; round < 2; round++) hash = (hash ^ hash >> 15) * 0x9e3779b1u;
    return hash >> 8;
}

static size_t wrap(const Map *map, size_t index) { return index & (map->capacity - 1); }

static int holds(const Slot *slot, const char *key, uint32_t hash) {
    return slot->hash == hash && !strcmp(slot->key, key);
}

static Slot *probe(const Map *map, const char *key, uint32_t hash) {
    size_t i = wrap(map, hash);
    while (map->slots[i].key && !holds(&map->slots[i], key, hash)) i = wrap(map, i + 1);
    return &map->slots[i];
}

static Slot *find(const Map *map, const char *key) {
    if (!map->count) return NULL;
    Slot *slot = probe(map, key, hash_text(key));
    return slot->key ? slot : NULL;
}

static void resize(Map *map, size_t capacity) {
    Map old = *map;
    map->slots = allocate(capacity, sizeof(Slot));
    map->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key) *probe(map, old.slots[i].key, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

static char *copy_text(const char *text) {
    size_t size = strlen(text) + 1;
    return memcpy(allocate(size, 1), text, size);
}

static Slot *find_or_insert(Map *map, const char *key) {
    if (!map->capacity) resize(map, 8);
    else if (map->count * 4 >= map->capacity * 3) resize(map, map->capacity * 2);
    uint32_t hash = hash_text(key);
    Slot *slot = probe(map, key, hash);
    if (!slot->key) {
        *slot = (Slot){copy_text(key), hash, 0};
        map->count++;
    }
    return slot;
}

void map_put(Map *map, const char *key, int value) { find_or_insert(map, key)->value = value; }
int map_add(Map *map, const char *key, int amount) { return find_or_insert(map, key)->value += amount; }

int map_get(const Map *map, const char *key, int fallback) {
    const Slot *slot = find(map, key);
    return slot ? slot->value : fallback;
}

static void close_gap(Map *map, size_t gap) {
    for (size_t i = wrap(map, gap + 1); map->slots[i].key; i = wrap(map, i + 1)) {
        if (wrap(map, i - map->slots[i].hash) < wrap(map, i - gap)) continue;
        map->slots[gap] = map->slots[i];
        gap = i;
    }
    map->slots[gap].key = NULL;
}

int map_remove(Map *map, const char *key) {
    Slot *slot = find(map, key);
    if (!slot) return 0;
    free(slot->key);
    close_gap(map, (size_t)(slot - map->slots));
    if (--map->count * 8 < map->capacity && map->capacity > 8) resize(map, map->capacity / 2);
    return 1;
}

void map_clear(Map *map) {
    for (size_t i = 0; i < map->capacity; i++) free(map->slots[i].key);
    free(map->slots);
    *map = (Map){0};
}
