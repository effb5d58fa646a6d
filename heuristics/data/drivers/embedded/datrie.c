/* Stores words in a double-array trie, looks them up, iterates over them and deletes some. */
#include "datrie/trie.h"
#include "embedded.h"

enum { WORD_COUNT = 220, MAX_LENGTH = 24, READ_COUNT = 4 };

static Bool record_entry(const AlphaChar *key, TrieData value, void *context) { return record(*key + value), TRUE; }

int main(void) {
    static AlphaChar keys[WORD_COUNT][MAX_LENGTH];
    AlphaMap *alphabet = alpha_map_new();
    alpha_map_add_range(alphabet, 'a', 'z');
    Trie *trie = trie_new(alphabet);
    for (int i = 0; i < WORD_COUNT; i++) {
        char word[MAX_LENGTH];
        for (size_t length = write_word(word); length--;) keys[i][length] = word[length];
        REQUIRE(trie_store(trie, keys[i], alpha_char_strlen(keys[i])));
    }
    for (int i = 0; i < READ_COUNT * WORD_COUNT; i++) {
        TrieData value;
        const AlphaChar *key = CHOOSE(keys);
        REQUIRE(trie_retrieve(trie, key, &value) && value == alpha_char_strlen(key));
        TrieState *state = trie_root(trie);
        AlphaChar successors[32];
        if (trie_state_walk(state, *key) && i % 8 == 0) record(trie_state_walkable_chars(state, successors, 32));
        trie_state_free(state);
    }
    for (int i = 0; i < WORD_COUNT; i += 3) record(trie_delete(trie, keys[i]));
    REQUIRE(trie_enumerate(trie, record_entry, NULL));
    trie_free(trie);
    alpha_map_free(alphabet);
    return report();
}
