#include "tools/paddock/cli/input.h"

#include "storage/fs.h"
#include "tools/paddock/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <histedit.h>
#include <unistd.h>

enum {
    LARGEST_INPUT_MIB = 256,
    READ_BYTES = 64 * 1024,
};

int read_input(const char *path, struct buffer *bytes)
{
    bool is_standard = strcmp(path, "-") == 0;
    const char *name = is_standard ? "standard input" : path;
    int fd = is_standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return complain("%s: %m", name);

    int status = 0;
    for (ssize_t got = 1; got != 0 && status == 0;) {
        got = read(fd, buffer_reserve(bytes, READ_BYTES), READ_BYTES);
        if (got < 0 && errno != EINTR)
            status = complain("%s: %m", name);
        bytes->size += (size_t)GREATER(got, 0);
        if (bytes->size > (size_t)LARGEST_INPUT_MIB << 20)
            status = complain("%s: more than %d MiB", name, LARGEST_INPUT_MIB);
    }
    if (!is_standard)
        close(fd);
    return status;
}

struct slice past_byte_order_mark(struct slice text)
{
    struct slice mark = slice_text("\xef\xbb\xbf");
    return slice_starts_with(text, mark) ? slice_from(text, mark.size) : text;
}

static void note_name(void *context, const char *name)
{
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
        names_add(context, slice_text(name));
}

int list_folder(const char *folder, struct names *names)
{
    return fs_real()->list(fs_real(), folder, note_name, names);
}

int split_words(const char *line, struct names *words)
{
    Tokenizer *tokenizer = tok_init(" \t\r\n");
    ASSERT(tokenizer != NULL);
    int count = 0;
    const char **items;
    int result = tok_str(tokenizer, line, &count, &items);
    for (int i = 0; result == 0 && i < count; i++)
        names_add(words, slice_text(items[i]));
    tok_end(tokenizer);
    return result == 0 ? 0 : -1;
}
