/* Encrypts, authenticates and hashes messages, and encodes them as Base64 and hexadecimal text. */
#include "crypto_auth_hmacsha256.h"
#include "crypto_auth_hmacsha512.h"
#include "crypto_core_hsalsa20.h"
#include "crypto_shorthash_siphash24.h"
#include "crypto_stream_salsa2012.h"
#include "embedded.h"
#include "utils.h"

enum { MESSAGE_COUNT = 10, MAX_SIZE = 400 };

/* This replaces a part of the library that needs an operating system. */
void sodium_misuse(void) { abort(); }

int main(void) {
    static uint8_t text[MAX_SIZE], encrypted[MAX_SIZE], decoded[MAX_SIZE], key[32], subkey[32], nonce[24], tag[32];
    static char encoded[2 * MAX_SIZE + 1];
    random_fill(text, MAX_SIZE);
    random_fill(key, sizeof key);
    for (int i = 0; i < MESSAGE_COUNT; i++) {
        size_t size = 16 + random_below(MAX_SIZE - 16), decoded_size;
        uint8_t hash[64];
        sodium_increment(nonce, sizeof nonce);
        crypto_core_hsalsa20(subkey, nonce, key, NULL);
        crypto_stream_salsa2012_xor(encrypted, text, size, nonce + 16, subkey);
        crypto_auth_hmacsha256(tag, encrypted, size, subkey);
        sodium_bin2base64(encoded, sizeof encoded, encrypted, size, sodium_base64_VARIANT_ORIGINAL);
        REQUIRE(!sodium_base642bin(decoded, MAX_SIZE, encoded, strlen(encoded), "\n", &decoded_size, NULL,
                                   sodium_base64_VARIANT_ORIGINAL));
        REQUIRE(!crypto_auth_hmacsha256_verify(tag, decoded, decoded_size, subkey));
        crypto_auth_hmacsha512(hash, text, size, subkey);
        sodium_bin2hex(encoded, sizeof encoded, hash, sizeof hash);
        REQUIRE(!sodium_hex2bin(decoded, MAX_SIZE, encoded, 2 * sizeof hash, NULL, NULL, NULL));
        REQUIRE(!sodium_compare(decoded, hash, sizeof hash) && !sodium_is_zero(hash, sizeof hash));
        crypto_shorthash_siphash24(hash, encrypted, size, key);
        record_bytes(hash, sizeof hash);
        sodium_memzero(subkey, sizeof subkey);
    }
    return report();
}
