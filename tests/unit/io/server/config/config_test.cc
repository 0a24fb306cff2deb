#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

extern "C" {
#include "core/settings/keys.h"
#include "io/server/config/config.h"
}

namespace
{

namespace fs = std::filesystem;
using namespace std::string_literals;

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)
#define EXPECT_LACKS(text, part) EXPECT_PRED_FORMAT2(testing::IsNotSubstring, part, text)
#define STANDALONE "dataDir=data\nclientPort=2181\n"
#define LIMITS "dataDir=data\ninitLimit=10\nsyncLimit=5\n"
#define SERVERS "server.1=a:2888:3888\nserver.2=b:2888:3888\nserver.3=c:2888:3888\n"
#define PROVIDER "org.apache.zookeeper.server.auth."
#define PROMETHEUS                                                                                 \
    "metricsProvider.className=org.apache.zookeeper.metrics.prometheus."                           \
    "PrometheusMetricsProvider\n"

/* In the order in which they override each other. */
const char *const FLAG_VARIABLES[] = {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "SERVER_JVMFLAGS",
                                      "JVMFLAGS", "_JAVA_OPTIONS"};

std::string logged;

/* Each test works in a folder of its own, where data/myid holds 2. */
class Config : public testing::Test
{
protected:
    void SetUp() override
    {
        std::string pattern = fs::temp_directory_path() / "paddock-config-XXXXXX";
        folder = fs::canonical(mkdtemp(pattern.data()));
        fs::current_path(folder);
        fs::create_directory("data");
        write("data/myid", "2\n");
        for (const char *name : FLAG_VARIABLES)
            unsetenv(name);
        unsetenv("ZOO_DATADIR_AUTOCREATE_DISABLE");
        log_set_sink([](log_level, const char *line) { logged += line + "\n"s; }, LOG_LEVEL_INFO);
    }

    void TearDown() override
    {
        log_set_sink(nullptr, LOG_LEVEL_INFO);
        settings_free(s);
        fs::current_path(start);
        fs::remove_all(folder);
    }

    static void write(const fs::path &path, const std::string &bytes)
    {
        std::ofstream(path, std::ios::binary) << bytes;
    }

    static std::string read(const fs::path &path)
    {
        std::ifstream file(path, std::ios::binary);
        return {std::istreambuf_iterator<char>(file), {}};
    }

    int reload()
    {
        settings_free(std::exchange(s, nullptr));
        logged.clear();
        why = {};
        return config_load("zoo.cfg", &s, &why);
    }

    void load(const std::string &text)
    {
        write("zoo.cfg", text);
        if (reload() != 0)
            throw std::runtime_error(why.text);
    }

    std::string refusal(const std::string &text, int code = EXIT_BAD_CONFIG)
    {
        write("zoo.cfg", text);
        EXPECT_EQ(reload(), code) << text;
        return why.text;
    }

    std::string described() const
    {
        buffer out{};
        settings_describe(s, &out);
        std::string text(reinterpret_cast<char *>(out.data), out.size);
        buffer_free(&out);
        return text;
    }

    int store(decltype(config_store_committed) how, const char *text)
    {
        membership *m = membership_parse(slice_text(text), &why);
        int result = how(s, m, &why);
        membership_free(m);
        return result;
    }

    settings *s = nullptr;
    error why{};
    fs::path start = fs::current_path();
    fs::path folder;
};

TEST_F(Config, DefaultsAreZooKeepers)
{
    load(STANDALONE);
    EXPECT_TRUE(s->standalone);
    EXPECT_EQ(s->my_id, 0);
    EXPECT_TRUE(membership_is_voter(s->membership, 0));
    EXPECT_STREQ(s->storage.data_log_dir, "data");
    EXPECT_EQ(s->client.plain.host, nullptr);
    EXPECT_EQ(s->client.secure.port, PORT_NONE);
    EXPECT_EQ(s->session.min_timeout_ms, 6000);
    EXPECT_EQ(s->session.max_timeout_ms, 60000);
    EXPECT_EQ(s->prepare.max_txn_bytes, 2U * 1048575);
    EXPECT_EQ(s->storage.preallocate_bytes, 64 << 20);
    EXPECT_TRUE(s->storage.force_sync && s->prepare.digests && s->prepare.access.digest_scheme);
    EXPECT_FALSE(s->storage.snap_count_is_set || s->access.skip_acl || s->access.sasl_scheme);
    EXPECT_TRUE(s->quorum_tls.verify_client_host_names);
    EXPECT_FALSE(s->client_tls.verify_client_host_names);
    EXPECT_EQ(logged, "");
}

TEST_F(Config, ReadsTheFileHoweverItWasSaved)
{
    load("dataDir=caf\\u00e9 \\uD83D\\uDE00\nclientPort=2181\ntickTime=2000\n");
    EXPECT_STREQ(s->storage.data_dir, "café 😀");
    const std::string expected = described();

    std::u16string wide = u"\uFEFFdataDir=café 😀\r\nclientPort=2181\r\ntickTime=2000";
    const std::string forms[] = {
        "\uFEFFdataDir=café 😀\r\nclientPort=2181\r\ntickTime=2000\r\n",
        "dataDir=caf\xE9 \\uD83D\\uDE00\rclientPort=2181\rtickTime=2000",
        "# caf\xE9 \\\n  dataDir : café 😀 \t\n\\\n! x\\\n\nclientPort\t2181\n\ftickTime   2000\\",
        "tickTime=1\ndataDir=café\\ 😀\nclientPort=2181\n\\tickTime=x\ntickTime=+2000",
        "data\\\n   Dir=café 😀\nclientPort=21\\\r\n\t81\ntickTime=2000",
        std::string(reinterpret_cast<const char *>(wide.data()), 2 * wide.size()),
    };
    for (const std::string &form : forms) {
        load(form);
        EXPECT_EQ(described(), expected) << form;
    }
}

TEST_F(Config, AMistakeIsNamedByFileLineAndKey)
{
    const std::pair<std::string, const char *> cases[] = {
        {"tickTime=2.000", "tickTime: '2.000' is not a whole number"},
        {"tickTime=0", "tickTime: 0 is not between 1 and"},
        {"tickTime=", "tickTime: has no value"},
        {"dataLogDir=", "dataLogDir: has no value"},
        {"clientPort=65536", "clientPort: 65536 is not between 0 and 65535"},
        {"admin.serverPort=-1", "admin.serverPort: -1 is not between"},
        {"admin.serverAddress=a or b", "admin.serverAddress: 'a or b' is not a host"},
        {"admin.needClientAuth=ture", "admin.needClientAuth: 'ture' is not true or false"},
        {"autopurge.purgeInterval=2w", "autopurge.purgeInterval: '2w' is not hours, or"},
        {"paddock.sessionPasswords=on", "paddock.sessionPasswords: 'on' is not one of"},
        {"enforce.auth.enabled=\"true\"", "enforce.auth.enabled: '\"true\"' is false to"},
        {"minSessionTimeout=70000", "minSessionTimeout: the shortest session timeout"},
        {"sslQuorum\u00A0true", "the key holds a character that is not ASCII"},
        {"\u200Bserver.3=c:1:2", "the key holds a character that is not ASCII"},
        {"paddock.loglevel=warn", "paddock.loglevel: must be written paddock.logLevel"},
        {"paddock.reactor=2", "paddock.reactor: Paddock has no such setting"},
        {"dataLogDir=C:\\users", "bad \\uXXXX escape"},
        {"dataLogDir=\\u0000", "bad \\uXXXX escape"},
        {"sslQuorum\u00A0=true", "the key holds a character that is not ASCII"},
        {"server.1=a:1:2|b:1", "server.1: expected host"},
        {"authProvider.1=" PROVIDER "KeyAuthenticationProvider", "authProvider.1: the key scheme"},
        {"authProvider.1=com.example.Mine", "authProvider.1: Java classes cannot be loaded"},
        {"secureClientPort=2281", "secureClientPort: needs ssl.keyStore.location"},
        {"admin.forceHttps=true", "admin.forceHttps: needs ssl.quorum.keyStore.location"},
        {"ssl.keyStore.location=k\nsecureClientPort=1", "ssl.keyStore.location: the name does"},
        {"secureClientPort=2181\nssl.keyStore.location=k.pem", "secureClientPort: the client port"},
        {"admin.serverPort=2181", "admin.serverPort: the client port and the admin port are both"},
        {"enforce.auth.enabled=true", "enforce.auth.enabled: needs enforce.auth.schemes"},
        {"sessionRequireClientSASLAuth=true", "sessionRequireClientSASLAuth: the scheme 'sasl'"},
        {"dynamicConfigFile=gone", "dynamicConfigFile: cannot read gone: No such file"},
    };
    for (const auto &[line, message] : cases)
        EXPECT_HAS(refusal(STANDALONE + line), "zoo.cfg:3: "s + message);

    EXPECT_EQ(refusal(""), "zoo.cfg: dataDir is not set");
    EXPECT_HAS(refusal("DATADIR=data"), "zoo.cfg:1: DATADIR: must be written dataDir");
    EXPECT_HAS(refusal("dataDir=data"), "neither clientPort nor secureClientPort");
    EXPECT_HAS(refusal("d\0a\0"s), "NUL bytes");
    EXPECT_HAS(refusal(std::string(2 << 20, '#')), "larger than 1 MiB");
    EXPECT_EQ(config_load("data", &s, &why), EXIT_BAD_CONFIG);
    EXPECT_STREQ(why.text, "cannot read data: Is a directory");
}

TEST_F(Config, WhatZooKeeperLetsPassIsLoggedAndPasses)
{
    load(STANDALONE "colour=blue\nzookeeper.skipacl=yes\nskipACL=true\nforceSync=false\n"
                    "nio.numWorkerThreads=4\nautopurge.snapRetainCount=1\nsnapCount=\n"
                    "observerMasterPort=0\nssl.ocsp=false\n");
    EXPECT_FALSE(s->access.skip_acl);
    EXPECT_TRUE(s->storage.force_sync);
    EXPECT_EQ(s->storage.snapshots_retained, 3);
    EXPECT_FALSE(s->storage.snap_count_is_set);
    EXPECT_HAS(logged, "zoo.cfg:3: colour: unknown key, ignored\n");
    EXPECT_HAS(logged, "zoo.cfg:4: zookeeper.skipacl: unknown key, ignored; did you mean skipACL?");
    EXPECT_HAS(logged, "skipACL: takes only yes or no, so 'true' counts as no");
    EXPECT_HAS(logged, "nio.numWorkerThreads has no effect");
    EXPECT_EQ(std::count(logged.begin(), logged.end(), '\n'), 6) << logged;
}

/* Each case is a line, the setting that it gives, and a part of its warning. */
struct Untidy {
    std::string line;
    std::string setting;
    const char *warning;
};

TEST_F(Config, AnUntidyValueStartsWithItsPlainMeaningOrElseZooKeepers)
{
    const Untidy cases[] = {
        {"admin.enableServer=false # the port is taken", "admin.enableServer=false", "as false"},
        {"admin.enableServer=no", "admin.enableServer=false", "'no' is read as false"},
        {"audit.enable='true' // for now", "audit.enable=true", "is read as true"},
        {"reconfigEnabled=on;", "reconfigEnabled=true", "ZooKeeper may not read it so"},
        {"snapCount=50000 # half the default", "snapCount=50000", "is read as 50000"},
        {"snapCount=1,000,000", "snapCount=1000000", "is read as"},
        {"snapCount=50k", "snapCount=50000", "is read as"},
        {"maxClientCnxns=\u201C10\u201D\u00A0", "maxClientCnxns=10", "is read as"},
        {"preAllocSize=64M", "preAllocSize=65536", "is read as 65536"},
        {"txnLogSizeLimitInKb=100 B", "txnLogSizeLimitInKb=1", "is read as"},
        {"jute.maxbuffer=4MB", "jute.maxbuffer=4194304", "is read as"},
        {"tickTime=2s ! as before", "tickTime=2000", "is read as"},
        {"admin.serverPort=08081", "admin.serverPort=8081", "is read as"},
        {"clientPortAddress=\"10.0.0.1\"", "clientPortAddress=10.0.0.1", "is read as"},
        {"connection_throttle_drop_decrease=0,5", "connection_throttle_drop_decrease=0.5", "as"},
        {"snapshot.compression.method=gzip", "snapshot.compression.method=gz", "is read as gz"},
        {"4lw.commands.whitelist=\"ruok, mntr\"", "4lw.commands.whitelist=ruok, mntr", "read as"},
        {"enforce.auth.enabled=false # soon", "enforce.auth.enabled=false", "is read as false"},
        {"authProvider.1=" PROVIDER "SASLAuthenticationProvider # for Kafka",
         "authProvider.sasl=" PROVIDER "SASLAuthenticationProvider", "is read as"},
        {"initLimit=2000000", "initLimit=715827", "lowered to 715827"},

        {"globalOutstandingLimit=0", "globalOutstandingLimit=4000", "so it counts as 4000"},
        {"snapCount=99999999999999999999", "snapCount=100000", "so it counts as 100000"},
        {"snapCount=50.000", "snapCount=100000", "is not a whole number"},
        {"snapCount=5,0", "snapCount=100000", "is not a whole number"},
        {"preAllocSize=9999999999999G", "preAllocSize=65536", "is not a whole number"},
        {"cnxTimeout=5MB", "cnxTimeout=5000", "is not a whole number"},
        {"admin.serverPort=${PORT}", "admin.serverPort=8080", "so it counts as 8080"},
        {"admin.enableServer=${ADMIN}", "admin.enableServer=true", "so it counts as true"},
        {"datadir.autocreate=never", "datadir.autocreate=false", "so it counts as false"},
        {"snapshot.compression.method=zstd", "snapshot.compression.method=none", "counts as none"},
        {"clientPortAddress=", "clientPortAddress=127.0.0.1", "the loopback address"},
        {"allowSaslFailedClients=true # test", "allowSaslFailedClients=false", "to ZooKeeper"},
        {"extendedTypesEnabled=yes", "extendedTypesEnabled=false", "is false to ZooKeeper"},
        {"skipACL=yes # test", "skipACL=no", "counts as no"},

        {"Änderungen vom Montag", "clientPort=2181", "the line is ignored"},
        {"\u00A0snapCount=5", "snapCount=100000", "the line is ignored"},
        {"electionAlg=0", "clientPort=2181", "ignored: there is only one"},
        {"peerType=voter", "clientPort=2181", "ignored: is participant or observer"},
        {"metricsProvider.className=x.Y", "clientPort=2181", "ignored: Java classes"},
        {"audit.impl.class=x.Y", "clientPort=2181", "ignored: Java classes"},
        {"sslQuorum=true", "clientPort=2181", "ignored, since the server is standalone"},
        {"client.portUnification=true", "client.portUnification=false", "only plain text"},
    };
    for (const auto &[line, setting, warning] : cases) {
        SCOPED_TRACE(line);
        load(STANDALONE + line);
        EXPECT_HAS(described(), "\n" + setting + "\n");
        EXPECT_HAS(logged, "zoo.cfg:3: ");
        EXPECT_HAS(logged, warning);
    }
    load(STANDALONE "snapCount=lots");
    EXPECT_FALSE(s->storage.snap_count_is_set);

    setenv("JVMFLAGS", "-Djute.maxbuffer=4M", 1);
    load(STANDALONE);
    EXPECT_EQ(s->zookeeper_limits.max_frame_bytes, 1048575);
}

TEST_F(Config, ABadValueIsRefusedOnlyWhereItsKeyHasAnEffect)
{
    const std::string secure = STANDALONE "secureClientPort=2281\n";
    const std::string member = LIMITS SERVERS "clientPort=2181\n";
    const std::string two = LIMITS "server.1=a:1:2\nserver.2=b:1:2\n";
    const std::string metrics = STANDALONE PROMETHEUS;
    const struct {
        const char *line;
        std::string unused;
        std::string used;
        const char *cause;
    } cases[] = {
        {"ssl.clientAuth=true", STANDALONE, secure, "'true' is not one of: none want need"},
        {"ssl.crl=true # new", STANDALONE, secure, "is false to ZooKeeper"},
        {"ssl.keyStore.type=bcfks", STANDALONE, secure, "BCFKS stores are not supported"},
        {"ssl.quorum.ocsp=true", member, member + "sslQuorum=true\n", "OCSP is not supported"},
        {"ssl.ocsp=true", member + "ssl.keyStore.location=k.pem\n",
         member + "ssl.keyStore.location=k.pem\nreconfigEnabled=true\n", "OCSP is not supported"},
        {"sslQuorum=maybe", STANDALONE, member, "'maybe' is not true or false"},
        {"initLimit=${INIT}", STANDALONE, "dataDir=data\n" SERVERS, "is not a whole number"},
        {"quorum.auth.serverRequireSasl=true", STANDALONE, member, "learnerRequireSasl=true"},
        {"observerMasterPort=70000", STANDALONE, member, "70000 is not between"},
        {"oraclePath=/x", member, two, "the quorum oracle is not supported"},
        {"admin.serverPort=-1", STANDALONE "admin.enableServer=false\n", STANDALONE, "between"},
        {"metricsProvider.httpPort=", STANDALONE, metrics, "has no value"},
        {"metricsProvider.ssl.need.client.auth=x", metrics,
         metrics + "metricsProvider.httpsPort=7443\n", "is not true or false"},
    };
    for (const auto &[line, unused, used, cause] : cases) {
        SCOPED_TRACE(line);
        load(unused + line);
        EXPECT_HAS(logged, cause);
        EXPECT_HAS(logged, "; ignored, since ");
        EXPECT_HAS(refusal(used + line), cause);
    }
    load(STANDALONE "secureClientPortAddress=a");
    EXPECT_HAS(logged, "ignored, since there is no secure client port");
}

TEST_F(Config, QuotesAroundEveryValueChangeNothingUnlessZooKeeperMadeThatFolder)
{
    load(LIMITS SERVERS "clientPort=2181\n");
    const std::string expected = described();
    load("dataDir=\"data\"\ninitLimit='10'\nsyncLimit=\"5\"\nclientPort=\"2181\" # usual\n"
         "server.1=\"a:2888:3888\"\nserver.2=b:2888:3888 # me\nserver.3=c:2888:3888\n");
    EXPECT_EQ(described(), expected);

    fs::create_directory("data # fast disk");
    load("dataDir=data # fast disk\nclientPort=2181\n");
    EXPECT_STREQ(s->storage.data_dir, "data # fast disk");
    EXPECT_HAS(logged, "the folder is data # fast disk");
}

TEST_F(Config, ThePurgeIntervalIsInHoursOrHasAUnit)
{
    const std::tuple<std::string, int64_t, int64_t> cases[] = {
        {"2", 7200000, 2}, {"1d", 86400000, 24}, {"3H", 10800000, 3},    {"90m", 5400000, 2},
        {"30s", 30000, 1}, {"1500ms", 1500, 1},  {"0m", PURGE_NEVER, 0}, {"-1", PURGE_NEVER, 0},
    };
    for (const auto &[text, ms, hours] : cases) {
        load(STANDALONE "autopurge.purgeInterval=" + text);
        EXPECT_EQ(s->storage.purge_interval_ms, ms) << text;
        EXPECT_EQ(settings_purge_interval_hours(s), hours) << text;
        EXPECT_EQ(logged, "");
        load(described());
        EXPECT_EQ(s->storage.purge_interval_ms, ms) << text;
    }
    load(STANDALONE "autopurge.purgeInterval=1ms");
    EXPECT_EQ(s->storage.purge_interval_ms, 1000);
}

TEST_F(Config, TlsOnTheMetricsPortAsksForCertificatesAndClosesThePlainPort)
{
    std::string text = STANDALONE PROMETHEUS "metricsProvider.httpsPort=7443\n";
    EXPECT_HAS(refusal(text), "needs metricsProvider.ssl.keyStore.location");
    text += "metricsProvider.ssl.keyStore.location=k.pem\n";
    EXPECT_HAS(refusal(text), "needs metricsProvider.ssl.trustStore.location");
    load(text + "metricsProvider.ssl.trustStore.location=t.pem\n");
    EXPECT_EQ(s->metrics.tls.client_auth, TLS_CLIENT_AUTH_NEED);
    EXPECT_EQ(s->metrics.address.port, PORT_NONE);
    EXPECT_HAS(refusal(text + "admin.serverPort=7443"), "the HTTPS metrics port are both");
    EXPECT_HAS(refusal(STANDALONE PROMETHEUS "metricsProvider.httpPort=-1"), "with no port");
}

TEST_F(Config, ConnectionThrottleKeysCountAndRequestThrottleKeysNameTheirReplacement)
{
    load(STANDALONE "connection_throttle_tokens=50\nconnection_throttle_drop_increase=0.5\n"
                    "request_throttle_max_requests=100\n");
    EXPECT_HAS(described(), "connection_throttle_tokens=50\n");
    EXPECT_HAS(described(), "connection_throttle_drop_increase=0.5\n");
    EXPECT_LACKS(logged, "connection_throttle");
    EXPECT_HAS(logged, "paddock.requestsPerSecondPerAddress");
    for (const char *bad : {"1.5", "nan", "half"}) {
        load(STANDALONE "connection_throttle_drop_decrease="s + bad);
        EXPECT_HAS(logged, "from 0 to 1, so it counts as 0.002");
    }
}

TEST_F(Config, ACommentOrQuotesInsideATextValueAreReported)
{
    load(STANDALONE "admin.commandURL=/zk\t# for alerts\nsuperUser.1=\"al\"\n"
                    "ssl.keyStore.password=\"hush #\nensembleAuthName=a#b\n");
    EXPECT_HAS(logged, "zoo.cfg:3: admin.commandURL: quotes, comments and variables are not");
    EXPECT_HAS(logged, "not special: the value is \"al\"\n");
    EXPECT_EQ(std::count(logged.begin(), logged.end(), '\n'), 2) << logged;
}

TEST_F(Config, FlagsRankAsInZooKeeper)
{
    setenv("SERVER_JVMFLAGS", "-Xmx1g -Dzookeeper.maxCnxns=1\t-Dzookeeper.snapCount=7 -D", 1);
    setenv("JVMFLAGS", "-Dzookeeper.maxCnxns=2 -Djute.maxbuffer=0x1000 -Dzookeeper.tickTime=9", 1);
    load(STANDALONE "snapCount=8\njute.maxbuffer=99\nznode.container.maxPerMinute=5\n");
    EXPECT_EQ(s->client.max_connections, 2);
    EXPECT_EQ(s->storage.snap_count, 8);
    EXPECT_TRUE(s->storage.snap_count_is_set);
    EXPECT_EQ(s->client.max_frame_bytes, 4096);
    EXPECT_EQ(s->prepare.max_txn_bytes, 8192U);
    EXPECT_EQ(s->containers.max_per_minute, 5);
    EXPECT_EQ(s->tick_ms, 3000);
    EXPECT_STREQ(settings_property(s, "zookeeper.snapCount"), "8");
    EXPECT_STREQ(settings_property(s, "jute.maxbuffer"), "0x1000");
    EXPECT_EQ(settings_property(s, "zookeeper.dataDir"), nullptr);

    setenv("JVMFLAGS", "-Dzookeeper.maxCnxns=many", 1);
    load(STANDALONE);
    EXPECT_HAS(logged, "$JVMFLAGS: zookeeper.maxCnxns: 'many' is not");
    setenv("JVMFLAGS", "-Dpaddock.typo=1", 1);
    EXPECT_HAS(refusal(STANDALONE), "$JVMFLAGS: paddock.typo: Paddock has no such");
}

TEST_F(Config, FlagsComeFromEveryVariableThatJavaReads)
{
    int connections = 0;
    for (const char *name : FLAG_VARIABLES) {
        setenv(name, ("-Dzookeeper.maxCnxns=" + std::to_string(++connections)).c_str(), 1);
        load(STANDALONE);
        EXPECT_EQ(s->client.max_connections, connections) << name;
    }
    EXPECT_TRUE(s->storage.create_directories);
    setenv("ZOO_DATADIR_AUTOCREATE_DISABLE", "1", 1);
    setenv("JAVA_TOOL_OPTIONS",
           "'-Dzookeeper.superUser=a \"b' -Dzookeeper.ensembleAuthName=c\" 'd\"e", 1);
    load(STANDALONE);
    EXPECT_FALSE(s->storage.create_directories);
    EXPECT_STREQ(s->sasl.super_users[0], "a \"b");
    EXPECT_STREQ(s->auth.ensemble_names, "c 'de");
}

TEST_F(Config, NoFlagIsDroppedInSilence)
{
    setenv("JVMFLAGS",
           "-Djava.net.preferIPv4Stack=true -Djava.net.preferIPv6Addresses=true "
           "-Djavax.net.ssl.keyStorePassword=hush -Djdk.tls.disabledAlgorithms=x -Dfile.encoding=x",
           1);
    load(STANDALONE);
    EXPECT_TRUE(s->ipv4_only);
    EXPECT_EQ(logged, "$JVMFLAGS: java.net.preferIPv6Addresses: has no effect on Paddock\n"
                      "$JVMFLAGS: javax.net.ssl.keyStorePassword: has no effect on Paddock\n"
                      "$JVMFLAGS: jdk.tls.disabledAlgorithms: has no effect on Paddock\n");

    setenv("JVMFLAGS", "\"-Dzookeeper.audit.enable=true\"", 1);
    EXPECT_HAS(refusal(STANDALONE), "$JVMFLAGS: a -D flag is in quotes");
    setenv("JDK_JAVA_OPTIONS", "@more", 1);
    EXPECT_HAS(refusal(STANDALONE), "$JDK_JAVA_OPTIONS: @more: a file of options is not read");
    setenv("JAVA_TOOL_OPTIONS", "-Da='b -Dzookeeper.audit.enable=true", 1);
    EXPECT_EQ(refusal(STANDALONE), "$JAVA_TOOL_OPTIONS: a quote is not closed");
}

TEST_F(Config, ASettingLeftInZooKeepersScriptsStopsTheStart)
{
    const std::string harmless = "# -Dzookeeper.skipACL=yes\r\n"
                                 "export CLIENT_JVMFLAGS=\"-Xmx1g\n  -Dzookeeper.ssl.crl=true\"\n"
                                 "JAVA_OPTS=\"-Dzookeeper.log.dir=/x -Dfile.encoding=x \\\n";
    for (std::string script : {"java.env", "zookeeper-env.sh", "environment"}) {
        write(script, harmless + "\" # -Dzookeeper.maxCnxns=1\n");
        load(STANDALONE);
        write(script, harmless + "  -Dzookeeper.audit.enable=$AUDIT\"\n");
        EXPECT_HAS(refusal(STANDALONE),
                   script + ":5: zookeeper.audit.enable: Paddock does not run");
        load(STANDALONE "audit.enable=false");
        write(script, "JAVA_OPTS=-Djute.maxbuffer=9\n");
        EXPECT_HAS(refusal(STANDALONE), script + ":1: jute.maxbuffer: Paddock does not run");
        write(script, "JAVA_OPTS=-Dzookeeper.snapCount=9\n");
        load(STANDALONE);
        EXPECT_HAS(logged, script + ":1: zookeeper.snapCount: Paddock does not run");
        fs::remove(script);
    }
    write("environment", "JVMFLAGS=-Djute.maxbuffer=9\n");
    load(STANDALONE);
}

TEST_F(Config, MaxBufferInTheFileIsNotZooKeepers)
{
    load(LIMITS SERVERS "clientPort=2181\njute.maxbuffer=4194304\n");
    EXPECT_EQ(s->client.max_frame_bytes, 4194304);
    EXPECT_EQ(s->zookeeper_limits.max_frame_bytes, 1048575);
    EXPECT_EQ(s->zookeeper_limits.max_txn_bytes, 2 * 1048575U);
    EXPECT_HAS(logged, "zoo.cfg:8: jute.maxbuffer: ZooKeeper ignores this line, so while a member "
                       "is a ZooKeeper the limit stays 1048575, and going back to it will need "
                       "-Djute.maxbuffer=4194304 on every server");

    setenv("JVMFLAGS", "-Djute.maxbuffer=3000000", 1);
    load(STANDALONE "jute.maxbuffer=4194304\njute.maxbuffer.extrasize=2000\n");
    EXPECT_EQ(s->zookeeper_limits.max_frame_bytes, 3000000);
    EXPECT_EQ(s->zookeeper_limits.max_txn_bytes, 3002000U);
    EXPECT_EQ(logged, "");
    load(STANDALONE "readonlymode.enabled=true\npaddock.reactors=1\n");
    EXPECT_EQ(logged, "zoo.cfg:3: ZooKeeper ignores this line, so going back to it will need "
                      "-Dreadonlymode.enabled=true\n");
}

TEST_F(Config, WhoeverVerifiesCertificatesNeedsATrustStore)
{
    const std::string keys = LIMITS SERVERS "clientPort=2181\nssl.keyStore.location=k.pem\n"
                                            "ssl.quorum.keyStore.location=k.pem\n";
    for (const char *verifies :
         {"secureClientPort=2281", "client.portUnification=true\nssl.clientAuth=want",
          "sslQuorum=true\nssl.quorum.clientAuth=none", "portUnification=true",
          "admin.forceHttps=true\nadmin.needClientAuth=true"}) {
        unsetenv("JVMFLAGS");
        EXPECT_HAS(refusal(keys + verifies), "trustStore.location too");
        ASSERT_EQ(config_inspect("zoo.cfg", &s, &why), 0) << "the store may be named by a flag";
        setenv("JVMFLAGS", "-Djavax.net.ssl.trustStore=cacerts", 1);
        load(keys + verifies);
        EXPECT_HAS(described(), "trustStore.location=cacerts\n");
    }
    load(keys + "sslQuorum=true\nssl.quorum.trustStore.location=own.pem");
    EXPECT_STREQ(s->quorum_tls.trust_store.location, "own.pem");

    setenv("JVMFLAGS", "-Djavax.net.ssl.trustStore=x -Djavax.net.ssl.trustStoreType=PKCS11", 1);
    EXPECT_HAS(refusal(keys + "sslQuorum=true"), "trustStoreType: only JKS and PKCS12");
    load(keys + "secureClientPort=2281\nssl.clientAuth=none\nadmin.forceHttps=true");
}

TEST_F(Config, TheWhitelistAllowsWholeWords)
{
    load(STANDALONE "4lw.commands.whitelist=ruok ,\u00A0mntr,statistics");
    for (const char *word : {"ruok", "mntr", "srvr"})
        EXPECT_TRUE(settings_word_allowed(s, word)) << word;
    EXPECT_FALSE(settings_word_allowed(s, "stat") || settings_word_allowed(s, "isro"));
    load(STANDALONE "readonlymode.enabled=true");
    EXPECT_TRUE(settings_word_allowed(s, "isro"));
    load(STANDALONE "4lw.commands.whitelist=*");
    EXPECT_TRUE(settings_word_allowed(s, "wchp"));
}

TEST_F(Config, SecuritySettingsArriveAndSecretsStayHidden)
{
    setenv("JVMFLAGS", "-Dzookeeper.ssl.keyStore.password=hush1 -Dzookeeper.superUser.b=bo", 1);
    load(STANDALONE "secureClientPort=2281\nssl.keyStore.location=k.p12\n"
                    "ssl.trustStore.location=t\nssl.trustStore.type=pem\n"
                    "ssl.trustStore.password=hush\\\n  hush2\n#ssl.keyStore.password=hush3\n"
                    "ssl.keystore.pasSword=hush4\nsuperUser=al\n"
                    "DigestAuthenticationProvider.superDigest=super:hush5\n"
                    "authProvider.1=" PROVIDER "SASLAuthenticationProvider\n"
                    "enforce.auth.enabled=true\nenforce.auth.schemes=sasl, x509\n");
    EXPECT_STREQ(s->client_tls.key_store.password, "hush1");
    EXPECT_STREQ(s->client_tls.trust_store.password, "hushhush2");
    EXPECT_EQ(s->client_tls.key_store.type, TLS_STORE_PKCS12);
    EXPECT_EQ(s->client_tls.trust_store.type, TLS_STORE_PEM);
    EXPECT_EQ(s->quorum_tls.key_store.location, nullptr);
    EXPECT_TRUE(s->prepare.access.sasl_scheme && s->prepare.access.x509_scheme);
    EXPECT_STREQ(s->sasl.super_users[1], "bo");
    EXPECT_STREQ(s->auth.enforced_schemes[1], "x509");
    EXPECT_EQ(s->auth.enforced_schemes[2], nullptr);

    std::string shown = described() + s->initial_config_text + logged;
    for (size_t i = 0; i < s->system_property_count; i++)
        shown += s->system_properties[i].name + "="s + s->system_properties[i].value;
    EXPECT_LACKS(shown, "hush");
    EXPECT_HAS(s->initial_config_text, "type=pem\nssl.trustStore.password=********\n#ssl.");
    EXPECT_HAS(shown, "zookeeper.ssl.keyStore.password=********");
}

TEST_F(Config, WhatIsPrintedLoadsAsTheSameSettings)
{
    load(LIMITS SERVERS "clientPort=1\nclientPortAddress=[::1]\ndataLogDir=l\\\\ö\nskipACL=yes\n"
                        "txnLogSizeLimitInKb=9\nsnapshot.compression.method=GZ\nsuperUser=al\n");
    std::string first = described();
    load(first);
    EXPECT_EQ(described(), first);
    EXPECT_EQ(logged, "");
    EXPECT_STREQ(s->storage.data_log_dir, "l\\ö");
    EXPECT_EQ(s->storage.log_size_limit_bytes, 9 * 1024);
    EXPECT_EQ(s->storage.compression, SNAPSHOT_COMPRESSION_GZIP);
}

TEST_F(Config, TheManualListsEveryKey)
{
    /* The compiler may have been given this file's name relative to the build folder. */
    fs::path source = fs::canonical("/proc/self/exe").parent_path() / __FILE__;
    std::string manual = read(source.parent_path() / "../../../../../docs/configuration.md");
    ASSERT_NE(manual, "");
    for (size_t i = 0; i < key_count; i++) {
        std::string name = keys[i].name;
        if (!name.starts_with("ssl.quorum.")) {
            EXPECT_NE(manual.find("`" + name + "`"), std::string::npos) << name;
        }
    }
}

TEST_F(Config, TakesAPortAndAFolderInPlaceOfAFile)
{
    const char *arguments[] = {"2182", "data", "100", "7"};
    ASSERT_EQ(config_load_arguments(4, const_cast<char **>(arguments), &s, &why), 0);
    EXPECT_EQ(s->client.plain.port, 2182);
    EXPECT_EQ(s->session.max_timeout_ms, 2000);
    EXPECT_EQ(s->client.max_connections_per_address, 7);
    EXPECT_EQ(config_load_arguments(2, const_cast<char **>(arguments + 1), &s, &why), 2);
    EXPECT_HAS(why.text, "the command line: clientPort: 'data' is not");
}

TEST_F(Config, DoesNotStartEmptyBesideDataUnderAGarbledName)
{
    fs::create_directories("cafÃ©/version-2");
    EXPECT_HAS(refusal("dataDir=café\nclientPort=1"), "ZooKeeper read this name as cafÃ©");
    fs::rename("cafÃ©", "café");
    EXPECT_EQ(reload(), 0);
}

TEST_F(Config, AMemberFindsItsLine)
{
    for (const std::string &id : {"2"s, "\xEF\xBB\xBF 2 \r\n"s,
                                  "\xFF\xFE"
                                  "2\0\r\0\n\0"s}) {
        write("data/myid", id);
        load(LIMITS SERVERS "server.2=b:2888:3888;b:2181\nlocalSessionsEnabled=true\n"
                            "enableEagerACLCheck=true");
        EXPECT_TRUE(s->client.eager_acl_check);
        EXPECT_FALSE(s->standalone);
        EXPECT_EQ(s->my_id, 2);
        EXPECT_STREQ(s->client.plain.host, "b");
        EXPECT_EQ(s->client.plain.port, 2181);
        EXPECT_TRUE(s->prepare.local_sessions);
    }
    load(LIMITS "server.2=b:2888:3888;2181\nlocalSessionsEnabled=true");
    EXPECT_TRUE(s->standalone);
    EXPECT_EQ(s->client.plain.port, 2181);
    EXPECT_FALSE(s->session.local);
    load(LIMITS "server.2=b:2888:3888;2181\nstandaloneEnabled=false");
    EXPECT_FALSE(s->standalone);
}

TEST_F(Config, AMemberRefusesAPlaceThatCannotWork)
{
    const std::pair<const char *, const char *> cases[] = {
        {"clientPort=2888", "zoo.cfg:5: server.2: the client port and the quorum port are both"},
        {"observerMasterPort=2888", "the quorum port and observerMasterPort are both"},
        {"server.3=b:3888:4888", "zoo.cfg:5: server.2: server.3 uses port 3888 on b too"},
        {"server.2=b:1:2;3\nclientPort=4", "its client port is 3, but clientPort is 4"},
        {"server.2=b:1:2;10.0.0.1:3\nclientPort=3\nclientPortAddress=10.0.0.2", "client address"},
        {"syncLimit=0", "syncLimit is not set"},
        {"server.1=a:1:2:observer\nserver.3=c:1:2:observer", "observers need an ensemble"},
        {"group.1=1:2:3\nweight.1=0\nweight.2=0\nweight.3=0", "no group has any weight"},
    };
    for (const auto &[lines, message] : cases)
        EXPECT_HAS(refusal(LIMITS SERVERS + std::string(lines)), message);
    EXPECT_HAS(refusal(LIMITS "standaloneEnabled=false"), "at least one participant");

    write("data/myid", "4");
    EXPECT_EQ(refusal(LIMITS SERVERS, EXIT_UNEXPECTED),
              "data/myid holds 4, but zoo.cfg has no line server.4");
    write("data/myid", "two");
    EXPECT_HAS(refusal(LIMITS SERVERS), "data/myid holds two; it must hold");
    fs::remove("data/myid");
    EXPECT_HAS(refusal(LIMITS SERVERS), "data/myid is missing");
    ASSERT_EQ(config_inspect("zoo.cfg", &s, &why), 0);
    EXPECT_EQ(s->membership->count, 3U);
    fs::create_directory("data/myid");
    EXPECT_HAS(refusal(LIMITS SERVERS), "cannot read data/myid");
}

TEST_F(Config, TheDynamicFileHoldsTheMembersAndNothingElse)
{
    const std::string text = LIMITS "clientPort=1\ndynamicConfigFile=members.1a\n";
    write("members.1a", SERVERS);
    load(text);
    EXPECT_EQ(s->membership->version, 0x1a);
    EXPECT_HAS(refusal(text + SERVERS), "zoo.cfg:6: server.1: belongs in the dynamicConfigFile");
    write("members.1a", SERVERS "version=1");
    EXPECT_HAS(refusal(text), "members.1a:4: version: belongs at the end of this file's name");
    write("members.1a", SERVERS "tickTime=1");
    EXPECT_HAS(refusal(text), "members.1a:4: tickTime: only server.N");
    write("members.1a", "");
    EXPECT_HAS(refusal(text), "members.1a: has no server.N lines");
}

TEST_F(Config, EachOfAMembersAddressesIsChecked)
{
    const std::string others = LIMITS "clientPort=7\nserver.1=a:1:2|x:5:6\nserver.3=c:1:2\n";
    load(others + "server.2=b:1:2|x:3:4");
    EXPECT_HAS(logged, "going back to ZooKeeper will need -Dzookeeper.multiAddress.enabled=true");
    setenv("JVMFLAGS", "-Dzookeeper.multiAddress.enabled=true", 1);
    load(others + "server.2=b:1:2|x:3:4");
    EXPECT_EQ(logged.find("multiAddress"), std::string::npos) << logged;
    EXPECT_HAS(refusal(others + "server.2=b:1:2|x:3:6"), "server.1 uses port 6 on x too");
    EXPECT_HAS(refusal(others + "server.2=b:1:2|x:3:7"), "are both 7");
}

TEST_F(Config, AServerLineMayGiveTheSecureClientPort)
{
    const std::string others = LIMITS "server.1=a:1:2\nserver.3=c:1:2\n";
    const std::string keys = "ssl.keyStore.location=k.pem\n";
    const std::string tls = others + keys + "ssl.trustStore.location=t.pem\n";
    load(tls + "server.2=b:1:2;;b:4\nenforce.auth.enabled=true\nenforce.auth.schemes=x509");
    EXPECT_EQ(s->client.plain.port, PORT_NONE);
    EXPECT_EQ(s->client.secure.port, 4);
    EXPECT_STREQ(s->client.secure.host, "b");
    EXPECT_TRUE(s->prepare.access.x509_scheme);
    EXPECT_HAS(refusal(tls + "server.2=b:1:2;3;4\nsecureClientPort=5"),
               "its secure client port is 4, but secureClientPort is 5");
    EXPECT_HAS(refusal(tls + "server.2=b:1:2;3;3"), "are both 3");
    EXPECT_HAS(refusal(others + "server.2=b:1:2;3;4"), "needs ssl.keyStore.location");
    EXPECT_HAS(refusal(others + keys + "server.2=b:1:2;3;4"), "needs ssl.trustStore.location");

    load(tls + "server.2=b:1:2;3;4\nsecureClientPort=4\nreconfigEnabled=true");
    ASSERT_EQ(store(config_store_committed, "server.1=a:1:2\nserver.2=b:1:2;3;5\nversion=9"), 0);
    ASSERT_EQ(reload(), 0) << why.text;
    EXPECT_EQ(s->client.secure.port, 5);
    load(LIMITS "dynamicConfigFile=zoo.cfg.dynamic.9");
    EXPECT_HAS(logged, "needs ssl.keyStore.location too, and stays closed");
    EXPECT_EQ(s->client.secure.port, PORT_NONE);
}

TEST_F(Config, AMemberStillListensEverywhereOnceItsWildcardIsReplaced)
{
    load(LIMITS "reconfigEnabled=true\nquorumListenOnAllIPs=false\n"
                "server.1=a:2888:3888\nserver.2=[::]:2888:3888\n");
    for (const char *text : {SERVERS "version=100", SERVERS "version=101"})
        ASSERT_EQ(store(config_store_committed, text), 0) << why.text;
    EXPECT_EQ(read("zoo.cfg"), LIMITS "reconfigEnabled=true\nquorumListenOnAllIPs=true\n"
                                      "dynamicConfigFile=" +
                                   (folder / "zoo.cfg.dynamic.101\n").string());
}

TEST_F(Config, AReconfigSurvivesARestartAtEachStep)
{
    const std::string kept = "# mine\n" LIMITS "reconfigEnabled=true\nclientPortListenBacklog=9\n";
    const std::string original = kept + "clientPort=7\npeerType=participant\n" SERVERS "a=b\\";
    load(original);
    fs::permissions("zoo.cfg", fs::perms(0640));
    ASSERT_EQ(config_prepare_files(s, &why), 0);
    EXPECT_EQ(read("zoo.cfg.bak"), original);

    ASSERT_EQ(store(config_store_committed, SERVERS "version=100"), 0) << why.text;
    const std::string pointer = "dynamicConfigFile=" + (folder / "zoo.cfg.dynamic.").string();
    EXPECT_EQ(read("zoo.cfg"), kept + "clientPort=7\na=b\\\n\n" + pointer + "100\n");
    for (const char *name : {"zoo.cfg", "zoo.cfg.bak", "zoo.cfg.dynamic.100"})
        EXPECT_EQ(fs::status(name).permissions(), fs::perms(0640)) << name;

    const char *next = "server.2=b:1:2;8\nserver.10=j:1:2\nversion=2ff";
    const std::string lines = "server.10=j:1:2:participant\nserver.2=b:1:2:participant;0.0.0.0:8";
    ASSERT_EQ(store(config_store_proposed, next), 0);
    EXPECT_EQ(read("zoo.cfg.dynamic.next"), lines + "\nversion=2ff");
    ASSERT_EQ(store(config_store_committed, SERVERS "version=200"), 0);
    ASSERT_EQ(reload(), 0) << why.text;
    EXPECT_EQ(s->membership->version, 0x200);
    ASSERT_NE(s->next_membership, nullptr);
    EXPECT_EQ(s->next_membership->version, 0x2ff);

    ASSERT_EQ(store(config_store_committed, next), 0);
    EXPECT_EQ(read("zoo.cfg.dynamic.2ff"), lines);
    EXPECT_FALSE(fs::exists("zoo.cfg.dynamic.next"));
    write("zoo.cfg.dynamic.next", next);
    ASSERT_EQ(reload(), 0) << why.text;
    EXPECT_EQ(s->next_membership, nullptr);
    EXPECT_EQ(s->client.plain.port, 8);
    EXPECT_EQ(s->client.listen_backlog, 9);
    EXPECT_EQ(config_store_proposed(s, nullptr, &why), 0);
    EXPECT_FALSE(fs::exists("zoo.cfg.dynamic.next"));
    EXPECT_EQ(config_store_proposed(s, nullptr, &why), 0);
    ASSERT_EQ(config_prepare_files(s, &why), 0);
    EXPECT_EQ(read("zoo.cfg.bak"), original);
}

/* A folder in the place of its temporary file keeps zoo.cfg from being replaced. */
class FixedConfig : public Config
{
protected:
    void SetUp() override
    {
        Config::SetUp();
        fs::create_directory("zoo.cfg.tmp");
        load(on + SERVERS);
        ASSERT_EQ(store(config_store_committed, SERVERS "version=100000000"), 0) << why.text;
    }

    const std::string on = LIMITS "reconfigEnabled=true\n";
    const fs::path copy = "data/paddock-membership";
};

#define FOURTH "server.4=d:2888:3888\n"

TEST_F(FixedConfig, AReconfigSurvivesARestartAtEachStep)
{
    const char *next = SERVERS FOURTH "version=100000005";
    ASSERT_EQ(store(config_store_proposed, next), 0) << why.text;
    ASSERT_EQ(reload(), 0) << why.text;
    EXPECT_EQ(s->membership->version, 0x100000000);
    ASSERT_NE(s->next_membership, nullptr);
    EXPECT_EQ(s->next_membership->count, 4U);

    ASSERT_EQ(store(config_store_committed, next), 0) << why.text;
    for (int start = 0; start < 2; start++) {
        ASSERT_EQ(reload(), 0) << why.text;
        EXPECT_EQ(s->membership->version, 0x100000005);
        EXPECT_EQ(s->next_membership, nullptr);
        EXPECT_HAS(logged, "its server lines are out of date");
        ASSERT_EQ(config_prepare_files(s, &why), 0) << why.text;
    }

    fs::remove("zoo.cfg.tmp");
    ASSERT_EQ(config_prepare_files(s, &why), 0) << why.text;
    EXPECT_HAS(read("zoo.cfg"), "zoo.cfg.dynamic.100000005");
    ASSERT_EQ(reload(), 0) << why.text;
    EXPECT_EQ(s->membership->version, 0x100000005);
}

TEST_F(FixedConfig, AReconfigOutlastsATimeInWhichTheFileCouldBeReplaced)
{
    ASSERT_EQ(store(config_store_committed, SERVERS FOURTH "version=100000005"), 0);
    fs::remove("zoo.cfg.tmp");
    for (int start = 0; start < 2; start++) {
        ASSERT_EQ(reload(), 0) << why.text;
        ASSERT_EQ(config_prepare_files(s, &why), 0) << why.text;
    }
    load(on + SERVERS);
    EXPECT_EQ(s->membership->version, 0x100000005);

    // ZooKeeper would need the proposal beside zoo.cfg, and a start from the old lines the other.
    ASSERT_EQ(config_prepare_files(s, &why), 0) << why.text;
    ASSERT_EQ(store(config_store_proposed, SERVERS "version=100000009"), 0);
    EXPECT_TRUE(fs::exists("zoo.cfg.dynamic.next"));
    load(on + SERVERS);
    EXPECT_NE(s->next_membership, nullptr);

    // ZooKeeper has run, and made a change of its own.
    write("zoo.cfg.dynamic.200000001", SERVERS "server.5=e:2888:3888\n");
    load(on + "dynamicConfigFile=zoo.cfg.dynamic.200000001");
    ASSERT_EQ(config_prepare_files(s, &why), 0) << why.text;
    load(on + SERVERS);
    EXPECT_EQ(s->membership->version, 0x200000001);
}

TEST_F(FixedConfig, ANewNumberForTheSameMembersDoesNotUndoAReconfig)
{
    ASSERT_EQ(store(config_store_committed, SERVERS FOURTH "version=100000005"), 0);
    ASSERT_EQ(store(config_store_committed, SERVERS FOURTH "version=300000000"), 0);
    load(on + SERVERS);
    EXPECT_EQ(s->membership->count, 4U);
}

TEST_F(FixedConfig, AFileWithAnEarlierVersionIsNotTakenForAnEdit)
{
    ASSERT_EQ(store(config_store_committed, SERVERS FOURTH "version=300000000"), 0);
    write("members.100000005", SERVERS);
    load(on + "dynamicConfigFile=members.100000005");
    EXPECT_EQ(s->membership->version, 0x300000000);
}

TEST_F(FixedConfig, AMemberThatGrewFromOneLineDoesNotFallBackToStandalone)
{
    const std::string alone = on + "server.2=b:2888:3888;7\n";
    load(alone);
    EXPECT_TRUE(s->standalone);
    load(alone + "standaloneEnabled=false");
    ASSERT_EQ(store(config_store_committed, SERVERS "version=100000005"), 0);
    EXPECT_HAS(refusal(alone), "set standaloneEnabled=false");
    load(STANDALONE);
    EXPECT_TRUE(s->standalone);
}

TEST_F(FixedConfig, ACopyThatCannotBeLookedAtIsNotTakenForNone)
{
    fs::remove(copy);
    fs::create_symlink(copy.filename(), copy);
    EXPECT_HAS(refusal(on + SERVERS), "cannot read data/paddock-membership");
}

TEST_F(FixedConfig, EditedLinesCountUntilThereHasBeenAReconfig)
{
    load(on + SERVERS FOURTH);
    EXPECT_EQ(s->membership->count, 4U);
    ASSERT_EQ(config_prepare_files(s, &why), 0) << why.text;
    EXPECT_FALSE(fs::exists(copy));

    ASSERT_EQ(store(config_store_committed, SERVERS "version=200000001"), 0);
    load(on + SERVERS FOURTH);
    EXPECT_EQ(s->membership->count, 3U);
    write("members.200000002", SERVERS FOURTH);
    load(on + "dynamicConfigFile=members.200000002");
    EXPECT_EQ(s->membership->count, 4U);
}

TEST_F(FixedConfig, TurningReconfigOffDoesNotUndoOne)
{
    ASSERT_EQ(store(config_store_committed, SERVERS FOURTH "version=100000005"), 0);
    EXPECT_HAS(refusal(LIMITS SERVERS), "a reconfig has changed the membership");
    load(LIMITS SERVERS FOURTH);
    ASSERT_EQ(config_prepare_files(s, &why), 0) << why.text;
    load(LIMITS SERVERS);
    EXPECT_EQ(s->membership->count, 3U);
}

TEST_F(FixedConfig, TheKeptLineDecidesTheClientPortAndTheFileTheWildcard)
{
    const std::string file = on + "clientPort=7\nserver.1=a:1:2\nserver.2=0.0.0.0:1:2;7\n";
    for (const auto &[part, port] : {std::pair{";8", 8}, {"", 7}}) {
        write(copy, "server.1=a:1:2\nserver.2=b:1:2"s + part + "\nversion=100000005");
        load(file);
        EXPECT_EQ(s->client.plain.port, port);
        EXPECT_TRUE(s->quorum.listen_on_all_addresses);
    }
    write(copy, "");
    EXPECT_HAS(refusal(file), "paddock-membership: it lacks its participants");
}

TEST_F(Config, FilesChangeOnlyUnderReconfigAndNotWhenAWriteFails)
{
    load(LIMITS SERVERS);
    EXPECT_EQ(config_prepare_files(s, &why), 0);
    EXPECT_EQ(store(config_store_committed, SERVERS "version=1"), 0);
    EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 2);

    load(LIMITS SERVERS "reconfigEnabled=true");
    fs::create_directory("zoo.cfg.dynamic.1");
    fs::create_directory("data/paddock-membership.tmp");
    EXPECT_EQ(store(config_store_committed, SERVERS "version=1"), -1);
    EXPECT_HAS(why.text, "cannot write zoo.cfg.dynamic.1");
    EXPECT_HAS(why.text, "cannot write data/paddock-membership");
    EXPECT_EQ(read("zoo.cfg"), LIMITS SERVERS "reconfigEnabled=true");
    EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 3);
}

} // namespace
