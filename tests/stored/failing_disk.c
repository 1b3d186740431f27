/* Preloaded on Linux, it makes one of the calls that change files fail, or kills the process there. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/uio.h>
#include <unistd.h>

enum { FAIL, FILL_UP, KILL, TEAR_AND_KILL };
enum { PAGE = 4096 };

static int calls_left = -1, fault, full;

/* The fault comes after this many calls; -1 ends it. It gives what was left of the last count. */
int arm(int calls, int kind) {
    int left = calls_left;
    calls_left = calls, fault = kind, full = 0;
    return left;
}

static int is_due(void) { return calls_left >= 0 && calls_left-- == 0; }

static int strike(void) {
    if (fault >= KILL) raise(SIGKILL);
    full = fault == FILL_UP;
    errno = full ? ENOSPC : EIO;
    return -1;
}

/* A write stops only at the end of a page, or where the disk is full. `at` is -1 for the file's position. */
static ssize_t torn(int file, const void *data, size_t size, off64_t at) {
    ssize_t (*put)(int, const void *, size_t, off64_t) = dlsym(RTLD_NEXT, "pwrite64");
    off64_t start = at < 0 ? lseek64(file, 0, SEEK_CUR) : at;
    size_t part = PAGE - start % PAGE;
    if (part >= size || (fault != FILL_UP && fault != TEAR_AND_KILL)) return strike();
    ssize_t done = put(file, data, part, start);
    if (at < 0) lseek64(file, done, SEEK_CUR);
    strike();
    return done;
}

#define WRITING(name, parameters, arguments, data, size, at)     \
    ssize_t name parameters {                                    \
        ssize_t(*real) parameters = dlsym(RTLD_NEXT, #name);     \
        if (file <= STDERR_FILENO) return real arguments;        \
        if (full) return strike();                               \
        return is_due() ? torn(file, data, size, at) : real arguments; \
    }

#define OTHER(name, parameters, arguments)               \
    int name parameters {                                \
        int(*real) parameters = dlsym(RTLD_NEXT, #name); \
        return is_due() ? strike() : real arguments;     \
    }

WRITING(write, (int file, const void *data, size_t size), (file, data, size), data, size, -1)
WRITING(pwrite, (int file, const void *data, size_t size, off_t at), (file, data, size, at), data, size, at)
WRITING(pwrite64, (int file, const void *data, size_t size, off64_t at), (file, data, size, at), data, size, at)
WRITING(writev, (int file, const struct iovec *parts, int count), (file, parts, count), parts->iov_base,
        parts->iov_len, -1)
WRITING(pwritev, (int file, const struct iovec *parts, int count, off_t at), (file, parts, count, at),
        parts->iov_base, parts->iov_len, at)
OTHER(fsync, (int file), (file))
OTHER(fdatasync, (int file), (file))
OTHER(ftruncate, (int file, off_t size), (file, size))
OTHER(ftruncate64, (int file, off64_t size), (file, size))
OTHER(rename, (const char *from, const char *to), (from, to))
OTHER(mkdir, (const char *path, mode_t mode), (path, mode))
