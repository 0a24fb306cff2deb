#include "tools/paddock/history/moment.h"

#include "io/os/clock.h"
#include "tools/paddock/cli/commands.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

/* Digits past the millisecond are dropped. */
static const char *parse_fraction(const char *text, int64_t *ms)
{
    if (text[0] != '.' || !isdigit((unsigned char)text[1]))
        return text;
    int64_t unit_ms = 100;
    for (text++; isdigit((unsigned char)*text); text++, unit_ms /= 10)
        *ms += (*text - '0') * unit_ms;
    return text;
}

/* ISO 8601. Without a zone it is local time. */
static bool parse_time(const char *text, int64_t *time_ms)
{
    struct tm parts = {.tm_isdst = -1}, zone = {0};
    int64_t fraction_ms = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (rest == NULL || (*rest != 'T' && *rest != ' '))
        return false;
    rest = strptime(rest + 1, "%H:%M", &parts);
    if (rest != NULL && *rest == ':' && (rest = strptime(rest, ":%S", &parts)) != NULL)
        rest = parse_fraction(rest, &fraction_ms);
    bool is_local = rest != NULL && *rest == 0;
    if (rest != NULL && !is_local)
        rest = strptime(rest, "%z", &zone);
    if (rest == NULL || *rest != 0)
        return false;

    /* The conversion turns 30 February into March, and a skipped hour into the next. */
    struct tm given = parts;
    time_t seconds = is_local ? mktime(&parts) : timegm(&parts) - zone.tm_gmtoff;
    *time_ms = seconds * 1000 + fraction_ms;
    return seconds >= 0 && parts.tm_mday == given.tm_mday && parts.tm_hour == given.tm_hour;
}

/* A bare number could be a zxid or a time, so it is neither. */
static bool parse_age(const char *text, int64_t *time_ms)
{
    int64_t age_ms;
    if (!isdigit((unsigned char)text[0]) || !isalpha((unsigned char)text[strlen(text) - 1]) ||
        !parse_duration(text, 0, &age_ms))
        return false;
    *time_ms = GREATER(clock_wall_ms() - age_ms, 0);
    return true;
}

int option_moment(const struct call *call, const char *name, struct moment *out)
{
    const char *text = option_text(call, name);
    *out = NO_MOMENT;
    if (text == NULL)
        return 0;
    if (strncasecmp(text, "0x", 2) == 0
            ? parse_count(text, 16, &out->zxid)
            : parse_age(text, &out->time_ms) || parse_time(text, &out->time_ms))
        return 0;
    return call_misused(call,
                        "--%s takes a zxid such as 0x1000004d2, a time such as "
                        "2026-01-05T09:30:00Z, or an age such as 10m, not \"%s\"",
                        name, text);
}

struct moment_text format_moment(struct moment moment)
{
    struct moment_text result;
    if (moment.zxid < 0)
        snprintf(result.text, sizeof result.text, "%s", format_time(moment.time_ms).text);
    else if (moment.time_ms < 0)
        snprintf(result.text, sizeof result.text, "zxid 0x%lx", moment.zxid);
    else
        snprintf(result.text, sizeof result.text, "zxid 0x%lx (%s)", moment.zxid,
                 format_time(moment.time_ms).text);
    return result;
}
