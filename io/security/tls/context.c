#include "io/security/tls/context.h"

#include "io/os/worker.h"
#include "io/security/tls/names.h"
#include "io/security/tls/setup.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    WATCHED_FILES = 4,
    WATCH_INTERVAL_MS = 500
};

/* Polling follows symbolic links and renamed folders, which inotify does not. */
struct file_stamp {
    ino_t inode;
    off_t size;
    struct timespec changed;
};

struct tls_context {
    struct tls_settings settings; /* its stores change under `refresh_lock` */

    pthread_mutex_t current_lock;
    SSL_CTX *current;

    pthread_mutex_t refresh_lock;
    struct file_stamp stamps[WATCHED_FILES];
    int stop_watching_fd; /* -1 if there is no watcher */
    pthread_t watcher;
};

/* Returns whether any file differs from last time. */
static bool take_stamps(struct tls_context *context)
{
    const struct tls_settings *s = &context->settings;
    const char *paths[WATCHED_FILES] = {s->key_store.location, s->key_store.password_path,
                                        s->trust_store.location, s->trust_store.password_path};
    bool changed = false;
    for (size_t i = 0; i < WATCHED_FILES; i++) {
        struct file_stamp now = {0};
        struct stat file;
        if (paths[i] != NULL && stat(paths[i], &file) == 0)
            now = (struct file_stamp){file.st_ino, file.st_size, file.st_ctim};
        changed |= memcmp(&now, &context->stamps[i], sizeof now) != 0;
        context->stamps[i] = now;
    }
    return changed;
}

static SSL_CTX *exchange_current(struct tls_context *context, SSL_CTX *fresh)
{
    pthread_mutex_lock(&context->current_lock);
    SSL_CTX *old = context->current;
    context->current = fresh;
    pthread_mutex_unlock(&context->current_lock);
    return old;
}

int tls_context_refresh(struct tls_context *context, struct error *error)
{
    pthread_mutex_lock(&context->refresh_lock);
    int result = 0;
    if (take_stamps(context)) {
        SSL_CTX *fresh = tls_setup(&context->settings, NULL, error);
        result = fresh != NULL ? 1 : -1;
        if (fresh != NULL)
            SSL_CTX_free(exchange_current(context, fresh));
    }
    pthread_mutex_unlock(&context->refresh_lock);
    return result;
}

static void *watch_files(void *argument)
{
    struct tls_context *context = argument;
    struct pollfd stop = {.fd = context->stop_watching_fd, .events = POLLIN};
    while (poll(&stop, 1, WATCH_INTERVAL_MS) <= 0) {
        struct error error;
        int result = tls_context_refresh(context, &error);
        if (result > 0)
            log_info("reloaded the %s* key and trust stores", context->settings.key_prefix);
        else if (result < 0)
            log_error("reload failed, so the old certificates stay in use: %s", error.text);
    }
    return NULL;
}

static struct tls_context *create(const struct tls_settings *settings, const char *key_file,
                                  struct error *error)
{
    struct tls_context *context = must_zalloc(sizeof *context);
    context->settings = *settings;
    context->stop_watching_fd = -1;
    pthread_mutex_init(&context->current_lock, NULL);
    pthread_mutex_init(&context->refresh_lock, NULL);
    take_stamps(context);
    context->current = tls_setup(settings, key_file, error);
    if (context->current != NULL)
        return context;
    tls_context_free(context);
    return NULL;
}

struct tls_context *tls_context_open(const struct tls_settings *settings, struct error *error)
{
    if (settings->key_store.location == NULL) {
        error_set(error, "TLS is on, but %skeyStore.location is not set", settings->key_prefix);
        return NULL;
    }
    struct tls_context *context = create(settings, NULL, error);
    if (context == NULL || !settings->reload)
        return context;

    context->stop_watching_fd = eventfd(0, EFD_CLOEXEC);
    if (context->stop_watching_fd < 0) {
        error_set(error, "cannot watch %s: %m", settings->key_store.location);
        tls_context_free(context);
        return NULL;
    }
    context->watcher = thread_start("tls-reload", watch_files, context);
    return context;
}

struct tls_context *tls_context_load_stores(const struct tls_context *context,
                                            const struct tls_settings *stores, struct error *error)
{
    struct tls_settings settings = context->settings;
    settings.key_store = stores->key_store;
    settings.trust_store = stores->trust_store;
    return create(&settings, NULL, error);
}

void tls_context_take_stores(struct tls_context *context, struct tls_context *loaded)
{
    pthread_mutex_lock(&context->refresh_lock);
    context->settings.key_store = loaded->settings.key_store;
    context->settings.trust_store = loaded->settings.trust_store;
    memcpy(context->stamps, loaded->stamps, sizeof context->stamps);
    loaded->current = exchange_current(context, loaded->current);
    pthread_mutex_unlock(&context->refresh_lock);
}

struct tls_context *tls_context_for_client(const char *ca_file, const char *certificate_file,
                                           const char *key_file, bool verify_host,
                                           struct error *error)
{
    if (key_file != NULL && certificate_file == NULL) {
        error_set(error, "the key %s needs its certificate too", key_file);
        return NULL;
    }
    struct tls_settings settings = {
        .key_prefix = "",
        .key_store.location = certificate_file,
        .trust_store.location = ca_file,
        .verify_host_names = verify_host,
    };
    struct tls_context *context = create(&settings, key_file, error);
    if (context != NULL) {
        if (ca_file == NULL)
            SSL_CTX_set_default_verify_paths(context->current);
        /* The paths are only borrowed. */
        context->settings.key_store.location = context->settings.trust_store.location = NULL;
        take_stamps(context);
    }
    return context;
}

void tls_context_free(struct tls_context *context)
{
    if (context == NULL)
        return;
    if (context->stop_watching_fd >= 0) {
        eventfd_write(context->stop_watching_fd, 1);
        pthread_join(context->watcher, NULL);
        close(context->stop_watching_fd);
    }
    SSL_CTX_free(context->current);
    pthread_mutex_destroy(&context->current_lock);
    pthread_mutex_destroy(&context->refresh_lock);
    free(context);
}

SSL_CTX *tls_context_acquire(struct tls_context *context)
{
    pthread_mutex_lock(&context->current_lock);
    SSL_CTX *current = context->current;
    SSL_CTX_up_ref(current);
    pthread_mutex_unlock(&context->current_lock);
    return current;
}

/* Applies the two tests of the other members: when they dial this one, and when it dials them. */
static int check_own_certificate(const struct tls_settings *settings, X509 *certificate,
                                 struct tls_peer self, struct error *error)
{
    const char *key = "hostnameVerification";
    int result = certificate_check_host(certificate, &self, error);
    if (result == 0 && settings->verify_client_host_names &&
        self.address.any.sa_family != AF_UNSPEC) {
        key = "clientHostnameVerification";
        self.dialled_host = NULL;
        result = certificate_check_host(certificate, &self, error);
    }
    if (result == 0)
        return 0;
    char *subject = distinguished_name(X509_get_subject_name(certificate));
    error_set(error,
              "key store %s: other members will refuse the certificate of %s: %s. Use one that "
              "does, or set %s%s=false on every member",
              settings->key_store.location, subject, error->text, settings->key_prefix, key);
    free(subject);
    return -1;
}

int tls_context_check_own_host(struct tls_context *context, const char *host,
                               const union address *address, struct error *error)
{
    const struct tls_settings *settings = &context->settings;
    if (!settings->verify_host_names)
        return 0;
    struct tls_peer self = {.dialled_host = must_strdup(host),
                            .allow_reverse_dns = settings->allow_reverse_dns};
    if (address != NULL)
        self.address = *address;
    SSL_CTX *current = tls_context_acquire(context);
    SSL *ssl = SSL_new(current);
    ASSERT(ssl != NULL);
    int result = 0;
    for (long step = SSL_CERT_SET_FIRST; result == 0 && SSL_set_current_cert(ssl, step) == 1;
         step = SSL_CERT_SET_NEXT)
        result = check_own_certificate(settings, SSL_get_certificate(ssl), self, error);
    SSL_free(ssl);
    SSL_CTX_free(current);
    free(self.dialled_host);
    return result;
}

const struct tls_settings *tls_context_settings(const struct tls_context *context)
{
    return &context->settings;
}
