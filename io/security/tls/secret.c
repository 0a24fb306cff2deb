#include "io/security/tls/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <unistd.h>

enum {
    MOST_FILE_MIB = 16,
    READ_BYTES = 64 * 1024
};

/* Returns 0 or an errno. */
static int read_all(int fd, struct buffer *out)
{
    while (out->size <= (size_t)MOST_FILE_MIB << 20) {
        ssize_t got = read(fd, buffer_reserve(out, READ_BYTES), READ_BYTES);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return errno;
        out->size += (size_t)GREATER(got, 0);
    }
    return EFBIG;
}

int secret_read_file(const char *path, const char *role, struct buffer *out, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int cause = fd < 0 ? errno : read_all(fd, out);
    if (fd >= 0)
        close(fd);
    if (cause == 0)
        return 0;
    secret_free(out);
    if (cause == EFBIG)
        return error_set(error, "%s %s: it is larger than %d MiB", role, path, MOST_FILE_MIB);
    return error_set(error, "%s %s: %s", role, path, strerror(cause));
}

void secret_free(struct buffer *secret)
{
    if (secret->data != NULL)
        OPENSSL_cleanse(secret->data, secret->capacity);
    buffer_free(secret);
}

bool secret_equal(struct slice a, struct slice b)
{
    return a.size == b.size && CRYPTO_memcmp(a.data, b.data, a.size) == 0;
}
