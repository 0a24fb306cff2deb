/* jaas.h: reads one section of a JAAS login file, checking the syntax of all of them.
 *
 * Thread: any. Memory: the section owns its strings, and wipes the values when it is freed. */
#pragma once

#include "core/base/error.h"
#include "core/base/slice.h"

struct jaas_option {
    char *name;
    char *value;
};

struct jaas_module {
    char *class_name;
    struct jaas_option *options;
    size_t option_count;
};

struct jaas_section {
    struct jaas_module *modules;
    size_t module_count; /* 0 if the file has no such section */
};

/* Gives the value for ${name}, or NULL. */
typedef const char *jaas_property(const void *context, const char *name);

/* Returns 0, or -1 with the line and the cause. The error quotes nothing: any word of a broken file
 * may be a password. `property` may be NULL. */
int jaas_parse(struct slice text, const char *section_name, jaas_property *property,
               const void *context, struct jaas_section *out, struct error *error);
void jaas_section_free(struct jaas_section *section);

/* The last value that the module gives the option, or NULL. */
const char *jaas_value(const struct jaas_module *module, const char *name);
