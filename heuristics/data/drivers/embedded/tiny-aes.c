/* Round trips of packets through AES-128 in each mode, with a new key for each packet. */
#include "embedded.h"
#include "tiny-AES-c/aes.h"

enum { PACKET_COUNT = 16, MAX_SIZE = 128 };

int main(void) {
    static uint8_t text[MAX_SIZE], packet[MAX_SIZE], key[AES_KEYLEN], nonce[AES_BLOCKLEN];
    random_fill(text, MAX_SIZE);
    for (int i = 0; i < PACKET_COUNT; i++) {
        struct AES_ctx context;
        size_t size = AES_BLOCKLEN * (1 + random_below(MAX_SIZE / AES_BLOCKLEN));
        random_fill(key, sizeof key);
        memcpy(packet, text, size);
        AES_init_ctx_iv(&context, key, nonce);
        AES_CBC_encrypt_buffer(&context, packet, size);
        AES_CTR_xcrypt_buffer(&context, text, size - 3);
        AES_ECB_encrypt(&context, packet);
        record_bytes(packet, size);
        AES_ECB_decrypt(&context, packet);
        AES_ctx_set_iv(&context, nonce);
        AES_CBC_decrypt_buffer(&context, packet, size);
        AES_CTR_xcrypt_buffer(&context, text, size - 3);
        REQUIRE(!memcmp(packet, text, size));
    }
    return report();
}
