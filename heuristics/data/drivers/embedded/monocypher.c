/* Derives a key from a password, signs with it, and encrypts and hashes packets. */
#include "embedded.h"
#include "monocypher.h"

enum { PACKET_COUNT = 12, MAX_SIZE = 600, BLOCK_COUNT = 8 };

int main(void) {
    static uint8_t text[MAX_SIZE], encrypted[MAX_SIZE], decrypted[MAX_SIZE], seed[32], nonce[24], mac[16], hash[64];
    static uint8_t secret_key[64], public_key[32], signature[64];
    static uint64_t work_area[BLOCK_COUNT * 128];
    random_fill(text, MAX_SIZE);
    crypto_argon2(seed, 32, work_area, (crypto_argon2_config){CRYPTO_ARGON2_ID, BLOCK_COUNT, 1, 1},
                  (crypto_argon2_inputs){text, text + 20, 20, 16}, crypto_argon2_no_extras);
    crypto_eddsa_key_pair(secret_key, public_key, seed);
    for (int i = 0; i < PACKET_COUNT; i++) {
        size_t size = 16 + random_below(MAX_SIZE - 16);
        random_fill(nonce, sizeof nonce);
        crypto_aead_lock(encrypted, mac, secret_key, nonce, public_key, 13, text, size);
        REQUIRE(!crypto_aead_unlock(decrypted, mac, secret_key, nonce, public_key, 13, encrypted, size));
        REQUIRE(!memcmp(text, decrypted, size));
        crypto_blake2b_keyed(hash, sizeof hash, mac, sizeof mac, encrypted, size);
        record_bytes(hash, sizeof hash);
    }
    crypto_eddsa_sign(signature, secret_key, hash, sizeof hash);
    record_bytes(signature, sizeof signature);
    return report();
}
