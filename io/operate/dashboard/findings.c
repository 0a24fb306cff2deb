/* findings.c: what the doctor wants to know of this server, and its findings as JSON. */
#include "io/operate/dashboard/panels.h"

#include "core/settings/settings.h"
#include "io/operate/doctor/checks.h"
#include "io/operate/status/listings.h"

#include <inttypes.h>
#include <stdio.h>

struct member_facts *add_member_facts(struct doctor_facts *facts, const struct settings *settings,
                                      int64_t id)
{
    char name[32];
    (void)snprintf(name, sizeof name, "member %" PRId64, id);
    return doctor_add_member(facts, settings->standalone ? "this server" : name);
}

void put_findings(json_t *out, const struct doctor_facts *facts)
{
    struct diagnosis diagnosis = doctor_diagnose(facts);
    json_t *findings = json_put(out, "findings", json_array());
    for (size_t i = 0; i < diagnosis.count; i++) {
        const struct finding *finding = &diagnosis.findings[i];
        json_t *entry = json_add_object(findings);
        json_put_text(entry, "id", finding->id);
        json_put_text(entry, "title", finding->title);
        json_put_text(entry, "evidence", finding->evidence);
        json_put_text(entry, "fix", finding->fix);
        json_put_flag(entry, "urgent", finding->urgent);
    }
    diagnosis_free(&diagnosis);
}

static int compare_hosts(const void *left, const void *right)
{
    return strcmp(left, right);
}

static void gather_connections(const struct server_parts *server, struct member_facts *member)
{
    size_t count = 0;
    struct connection_figures *list = list_connections(server, &count);
    struct address_text *hosts = must_alloc((count + 1) * sizeof *hosts);
    for (size_t i = 0; i < count; i++) {
        hosts[i] = address_host_text(&list[i].peer);
        if (list[i].session != 0)
            doctor_note_session(member, list[i].timeout_ms);
    }
    qsort(hosts, count, sizeof *hosts, compare_hosts);
    int64_t run = 0;
    for (size_t i = 0; i < count; i++) {
        run = i > 0 && compare_hosts(&hosts[i - 1], &hosts[i]) == 0 ? run + 1 : 1;
        if (run > member->busiest_address_connections) {
            member->busiest_address_connections = run;
            memcpy(member->busiest_address, &hosts[i], sizeof hosts[i]);
        }
    }
    member->connections = (int64_t)count;
    free(hosts);
    free(list);
}

void gather_server_facts(const struct server_parts *server, const struct viewer *viewer,
                         struct doctor_facts *facts)
{
    const struct settings *s = server->settings;
    struct server_stats *r = stats_collect(server);
    stats_add_host(r, server);
    struct member_facts *self = add_member_facts(facts, s, s->my_id);
    doctor_note_settings(facts, self, s);
    doctor_measure_disks(self, s);
    gather_connections(server, self);
    if (!viewer->is_operator)
        (void)snprintf(self->busiest_address, sizeof self->busiest_address, "one address");
    facts->voters = (int64_t)r->consensus.membership->voter_count;
    if (r->host.aside.damaged_count > 0)
        self->set_aside_bytes = r->host.aside.bytes;
    if (r->consensus.phase == ZAB_BROADCAST) {
        facts->passwords = r->condition.secret_passwords ? "secret" : "zookeeper";
        (void)snprintf(facts->passwords_reason, sizeof facts->passwords_reason, "%s",
                       r->condition.passwords_reason);
    }
    self->elections = r->consensus.counters.lookings;
    self->serving_ms = r->consensus.broadcasting_ms;
    self->process_ms = r->uptime_ms;
    self->fsync_count = r->disk.fsync_us.summary.count;
    self->fsync_total_ms = r->disk.fsync_us.summary.sum / 1000;
    self->fsync_longest_ms = r->disk.fsync_us.summary.most / 1000;
    self->descriptors = r->host.open_descriptors;
    self->most_descriptors = r->host.most_descriptors;
    stats_free(r);
}
