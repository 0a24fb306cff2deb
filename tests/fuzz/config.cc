// zoo.cfg, then the dynamic file, the -D flags and a reconfig's three lists. The steps are those of
// config_load, without opening whatever files the input may name.
#include "tests/fuzz/fuzz.h"

extern "C" {
#include "core/settings/build.h"
#include "core/settings/java_flags.h"
#include "core/settings/keys.h"
}

enum {
    FILE_PIECE,
    DYNAMIC_PIECE,
    FLAGS_PIECE,
    JOINING_PIECE,
    LEAVING_PIECE,
    MEMBERS_PIECE,
    PIECE_COUNT
};

// Members send each other this text, so what one accepts the others must read the same.
static void check_round_trip(const membership *m)
{
    buffer text{};
    error why;
    membership_format(m, &text);
    membership *copy = membership_parse(buffer_slice(&text), &why);
    ASSERT(copy != nullptr && membership_equal(m, copy));
    membership_free(copy);
    buffer_free(&text);
}

static void reconfigure(const membership *current, const std::vector<Piece> &pieces)
{
    auto list = [&](int index) {
        return pieces[index].bytes().size > 0 ? pieces[index].bytes() : SLICE_NULL;
    };
    membership_change change{list(JOINING_PIECE), list(LEAVING_PIECE), list(MEMBERS_PIECE), -1};
    membership *next;
    error why;
    if (membership_reconfigure(current, &change, {false, true}, 5, &next, &why) != ZK_OK)
        return;
    check_round_trip(next);
    membership_free(next);
}

static bool run(const std::string &input)
{
    std::vector<Piece> pieces = split(input);
    pieces.resize(PIECE_COUNT, Piece(""));
    settings *s = settings_defaults();
    settings_sources from{.origin = "zoo.cfg"};
    error why;
    properties mentioned{};
    java_flags_find_in_script(&mentioned, pieces[FLAGS_PIECE].bytes(), nullptr, "java.env");
    bool loaded =
        java_flags_add(&from.flags, pieces[FLAGS_PIECE].text().c_str(), JAVA_OPTIONS_QUOTED,
                       "flags", &why) == 0 &&
        properties_parse(&from.file, pieces[FILE_PIECE].bytes(), from.origin, &why) == 0 &&
        settings_apply_keys(s, &from, &why) == 0 &&
        (s->dynamic_config_path == nullptr ||
         properties_parse(&from.dynamic, pieces[DYNAMIC_PIECE].bytes(), "dynamic", &why) == 0) &&
        settings_apply_membership(s, &from, &why) == 0 &&
        settings_apply_identity(s, &from, membership_find(s->membership, 1), &why) == 0;
    if (loaded) {
        buffer text{};
        settings_describe(s, &text);
        buffer_free(&text);
        settings_word_allowed(s, "stat");
    }
    if (loaded && !s->standalone) {
        check_round_trip(s->membership);
        reconfigure(s->membership, pieces);
    }
    for (properties *set : {&from.file, &from.flags, &from.dynamic, &mentioned})
        properties_free(set);
    settings_free(s);
    return loaded;
}

static Inputs seeds()
{
    std::string base = "tickTime=2000\ninitLimit=10\nsyncLimit 5\ndataDir: /data\n";
    std::string members = "server.1=a:2888:3888;2181\nserver.2=[::1]:2889:3889:participant\n"
                          "server.3=10.0.0.3:2888:3888;0.0.0.0:2181\n";
    std::string wide = "\xff\xfe";
    for (char c : base)
        wide += byte(c) + byte(0);
    return {
        wide,
        "\xef\xbb\xbf# note\r\n" + base +
            "clientPort=21\\\r\n  81\r\ndataLogDir=/l\\u00e9\\t\xe9\n",
        join({base + "4lw.commands.whitelist=stat, ruok\nsnapshot.compression.method=gz\n"
                     "ssl.keyStore.location=k.jks\nssl.keyStore.password=p\nsecureClientPort=1\n"
                     "ssl.clientAuth=want\nsuperUser.1=a\nenforce.auth.enabled=true\n"
                     "enforce.auth.schemes=digest,ip\nautopurge.purgeInterval=1\n",
              "", "-Xmx1g -Djute.maxbuffer=0x200000 -Dzookeeper.skipACL=yes"}),
        join({base + members + "server.4=d:1:2:observer\n", "", "", "server.5=e:1:2;3", "2,4"}),
        join({base + "reconfigEnabled=true\ndynamicConfigFile=/d.100000000\n",
              members + "group.1=1:2\ngroup.2=3\nweight.1=2\n", "", "", "",
              "server.1=a:1:2,server.2=b:1:2"}),
        join({base + "multiAddress.enabled=true\nssl.keyStore.location=k.pem\n"
                     "server.1=0.0.0.0:1:2|[::]:3:4;5;6\nserver.2=b:1:2|[::1]:3:4:observer;;b:5\n"
                     "server.3=c:1:2:participant|d:1:2;c:3;[::]:4\n",
              "", "", "server.3=0.0.0.0:1:2|e:1:2;;3,server.4=[::]:7:8;9"}),
    };
}

// Each key once, since no mutation would spell them.
static Inputs every_key()
{
    Inputs inputs;
    for (size_t i = 0; i < key_count; i++)
        inputs.push_back("dataDir=/data\n" + std::string(keys[i].name) + "=2147483647\n");
    return inputs;
}

const Target config_target = {"config", run, seeds, every_key};
