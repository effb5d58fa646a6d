/* Runs libsodium's primitives on secrets that Memcheck takes as undefined, and prints each one's count of errors. */
#include <sodium.h>
#include <stdio.h>
#include <valgrind/memcheck.h>

static unsigned char secret[128], known[128], point[32], edwards[32], ristretto[32], out[512];
static char text[512];

#define REPORT(function, ...) do { \
    VALGRIND_MAKE_MEM_UNDEFINED(secret, sizeof secret); \
    unsigned before = VALGRIND_COUNT_ERRORS; \
    (void)function(__VA_ARGS__); \
    printf("%s %u\n", #function, VALGRIND_COUNT_ERRORS - before); \
    VALGRIND_MAKE_MEM_DEFINED(out, sizeof out); \
} while (0)

int main(void) {
    if (sodium_init() < 0) return 1;
    for (unsigned i = 0; i < sizeof secret; i++) secret[i] = i * 37 + 11, known[i] = i * 91 + 5;
    if (crypto_scalarmult_base(point, known) || crypto_scalarmult_ed25519_base(edwards, known)) return 1;
    if (crypto_scalarmult_ristretto255_base(ristretto, known)) return 1;
    size_t padded_length;

    REPORT(sodium_memcmp, secret, known, 32);
    REPORT(sodium_compare, secret, known, 32);
    REPORT(sodium_is_zero, secret, 32);
    REPORT(sodium_increment, secret, 24);
    REPORT(sodium_add, secret, known, 32);
    REPORT(sodium_sub, secret, known, 32);
    REPORT(sodium_unpad, &padded_length, secret, 64, 16);
    REPORT(sodium_bin2hex, text, sizeof text, secret, 32);
    REPORT(sodium_bin2base64, text, sizeof text, secret, 32, sodium_base64_VARIANT_ORIGINAL);
    REPORT(crypto_verify_16, secret, known);
    REPORT(crypto_verify_32, secret, known);
    REPORT(crypto_verify_64, secret, known);
    REPORT(crypto_hash_sha256, out, secret, 100);
    REPORT(crypto_hash_sha512, out, secret, 100);
    REPORT(crypto_generichash, out, 32, known, 100, secret, 32);
    REPORT(crypto_shorthash, out, known, 100, secret);
    REPORT(crypto_auth, out, known, 100, secret);
    REPORT(crypto_auth_verify, out, known, 100, secret);
    REPORT(crypto_onetimeauth, out, known, 100, secret);
    REPORT(crypto_onetimeauth_verify, out, known, 100, secret);
    REPORT(crypto_secretbox_easy, out, secret, 100, known, secret);
    REPORT(crypto_aead_xchacha20poly1305_ietf_encrypt, out, NULL, secret, 100, known, 9, NULL, known, secret);
    REPORT(crypto_scalarmult_base, out, secret);
    REPORT(crypto_scalarmult, out, secret, point);
    REPORT(crypto_scalarmult_ed25519, out, secret, edwards);
    REPORT(crypto_scalarmult_ristretto255, out, secret, ristretto);
    REPORT(crypto_core_ristretto255_from_hash, out, secret);
    REPORT(crypto_core_ed25519_from_uniform, out, secret);
    REPORT(crypto_core_ed25519_scalar_invert, out, secret);
    REPORT(crypto_sign_seed_keypair, out, out + 32, secret);
    REPORT(crypto_sign_detached, out, NULL, known, 100, secret);
}
