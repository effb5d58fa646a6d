/* Formats a flash memory in RAM, and then appends to, reads, renames and deletes log files on it. */
#include "embedded.h"
#include "littlefs/lfs.h"

enum { BLOCK_SIZE = 512, BLOCK_COUNT = 64, FILE_COUNT = 5, RECORD_COUNT = 24, RECORD_SIZE = 24 };

static _Alignas(4) uint8_t flash[BLOCK_COUNT][BLOCK_SIZE];

typedef const struct lfs_config *Device;
static int read_flash(Device device, lfs_block_t block, lfs_off_t offset, void *data, lfs_size_t size) {
    return !memcpy(data, &flash[block][offset], size);
}
static int write_flash(Device device, lfs_block_t block, lfs_off_t offset, const void *data, lfs_size_t size) {
    return !memcpy(&flash[block][offset], data, size);
}
static int erase_flash(Device device, lfs_block_t block) { return !memset(flash[block], 0xff, BLOCK_SIZE); }
static int sync_flash(Device device) { return 0; }

int main(void) {
    static const struct lfs_config device = {.read = read_flash,
                                             .prog = write_flash,
                                             .erase = erase_flash,
                                             .sync = sync_flash,
                                             .read_size = 16,
                                             .prog_size = 16,
                                             .block_size = BLOCK_SIZE,
                                             .block_count = BLOCK_COUNT,
                                             .block_cycles = 100,
                                             .cache_size = 64,
                                             .lookahead_size = 8};
    static uint8_t expected[RECORD_SIZE], actual[RECORD_SIZE];
    static lfs_t volume;
    char path[] = "logs/sensor_a", new_path[] = "old_a";
    lfs_file_t file;
    random_fill(expected, RECORD_SIZE);
    REQUIRE(!lfs_format(&volume, &device) && !lfs_mount(&volume, &device) && !lfs_mkdir(&volume, "logs"));
    for (int i = 0; i < 2 * FILE_COUNT; i++) {
        path[12] = 'a' + i % FILE_COUNT;
        REQUIRE(!lfs_file_open(&volume, &file, path, LFS_O_WRONLY | LFS_O_CREAT | LFS_O_APPEND));
        for (int j = 0; j < RECORD_COUNT / 2; j++) REQUIRE(lfs_file_write(&volume, &file, expected, RECORD_SIZE) > 0);
        REQUIRE(!lfs_file_close(&volume, &file));
    }
    for (int i = 0; i < FILE_COUNT; i++) {
        path[12] = new_path[4] = 'a' + i;
        REQUIRE(!lfs_file_open(&volume, &file, path, LFS_O_RDWR));
        for (int j = 0; j < 8; j++) {
            REQUIRE(lfs_file_seek(&volume, &file, random_below(RECORD_COUNT) * RECORD_SIZE, LFS_SEEK_SET) >= 0);
            REQUIRE(lfs_file_read(&volume, &file, actual, RECORD_SIZE) > 0 && !memcmp(actual, expected, RECORD_SIZE));
        }
        REQUIRE(!lfs_file_truncate(&volume, &file, i * RECORD_SIZE) && !lfs_file_close(&volume, &file));
        REQUIRE(!(i % 3 ? lfs_rename(&volume, path, new_path) : lfs_remove(&volume, path)));
    }
    lfs_dir_t directory;
    REQUIRE(!lfs_dir_open(&volume, &directory, "/"));
    for (struct lfs_info entry; lfs_dir_read(&volume, &directory, &entry) > 0;)
        record_bytes(entry.name, strlen(entry.name));
    record(lfs_fs_size(&volume));
    REQUIRE(!lfs_dir_close(&volume, &directory) && !lfs_unmount(&volume));
    return report();
}
