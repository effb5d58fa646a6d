/* Formats a RAM disk, and then appends to, reads, renames and deletes log files on it. */
#include "embedded.h"
#include "foreign/fatfs/source/ff.h"
#include "foreign/fatfs/source/diskio.h"

enum { SECTOR_SIZE = 512, SECTOR_COUNT = 2048, FILE_COUNT = 12, RECORD_COUNT = 640, RECORD_SIZE = 4 };

static uint32_t disk[SECTOR_COUNT][SECTOR_SIZE / 4];

DWORD get_fattime(void) { return 47u << 25 | 1 << 21 | 1 << 16; }
DSTATUS disk_initialize(BYTE drive) { return 0; }
DSTATUS disk_status(BYTE drive) { return 0; }
DRESULT disk_read(BYTE drive, BYTE *data, LBA_t sector, UINT count) {
    return !memcpy(data, disk[sector], count * SECTOR_SIZE);
}
DRESULT disk_write(BYTE drive, const BYTE *data, LBA_t sector, UINT count) {
    return !memcpy(disk[sector], data, count * SECTOR_SIZE);
}

DRESULT disk_ioctl(BYTE drive, BYTE command, void *result) {
    if (command != CTRL_SYNC) *(DWORD *)result = command == GET_SECTOR_COUNT ? SECTOR_COUNT : 1;
    return RES_OK;
}

int main(void) {
    static BYTE work_area[SECTOR_SIZE], expected[RECORD_SIZE], actual[RECORD_SIZE];
    static FATFS volume, *mounted;
    static FIL file;
    char path[] = "/logs/sensor_a.txt", new_path[] = "/old/a.bak";
    UINT size;
    random_fill(expected, RECORD_SIZE);
    REQUIRE(!f_mkfs("", &(MKFS_PARM){.fmt = FM_FAT, .au_size = SECTOR_SIZE}, work_area, SECTOR_SIZE));
    REQUIRE(!f_mount(&volume, "", 1) && !f_mkdir("/logs") && !f_mkdir("/old"));
    for (int i = 0; i < 4 * FILE_COUNT; i++) {
        path[13] = 'a' + i % FILE_COUNT;
        REQUIRE(!f_open(&file, path, FA_WRITE | FA_OPEN_APPEND));
        for (int j = 0; j < RECORD_COUNT / 4; j++) REQUIRE(!f_write(&file, expected, RECORD_SIZE, &size));
        REQUIRE(!f_close(&file));
    }
    for (int i = 0; i < FILE_COUNT; i++) {
        path[13] = new_path[5] = 'a' + i;
        REQUIRE(!f_open(&file, path, FA_READ | FA_WRITE));
        for (int j = 0; j < 30; j++) {
            REQUIRE(!f_lseek(&file, random_below(RECORD_COUNT) * RECORD_SIZE));
            REQUIRE(!f_read(&file, actual, RECORD_SIZE, &size) && !memcmp(actual, expected, RECORD_SIZE));
        }
        REQUIRE(!f_truncate(&file) && !f_close(&file));
        REQUIRE(!(i % 3 ? f_rename(path, new_path) : f_unlink(path)));
        DIR directory;
        FILINFO entry;
        DWORD free_count;
        REQUIRE(!f_opendir(&directory, "/old") && !f_getfree("", &free_count, &mounted));
        while (!f_readdir(&directory, &entry) && entry.fname[0]) record(entry.fsize + entry.fname[0] + free_count);
    }
    return report();
}
