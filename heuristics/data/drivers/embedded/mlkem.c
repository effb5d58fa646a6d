/* One post-quantum key exchange with ML-KEM-512: key generation, encapsulation and decapsulation. */
#include "embedded.h"
#include "mlkem_native.h"

int main(void) {
    static uint8_t public_key[MLKEM_PUBLICKEYBYTES(512)], secret_key[MLKEM_SECRETKEYBYTES(512)];
    static uint8_t ciphertext[MLKEM_CIPHERTEXTBYTES(512)], seed[3 * MLKEM_SYMBYTES];
    static uint8_t sent_secret[MLKEM_BYTES], received_secret[MLKEM_BYTES];
    random_fill(seed, sizeof seed);
    REQUIRE(!mlkem_keypair_derand(public_key, secret_key, seed));
    REQUIRE(!mlkem_enc_derand(ciphertext, sent_secret, public_key, seed + 2 * MLKEM_SYMBYTES));
    REQUIRE(!mlkem_dec(received_secret, ciphertext, secret_key));
    REQUIRE(!memcmp(sent_secret, received_secret, MLKEM_BYTES));
    record_bytes(ciphertext, sizeof ciphertext);
    record_bytes(sent_secret, sizeof sent_secret);
    return report();
}
