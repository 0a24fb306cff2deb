#include "tests/unit/io/security/scratch.h"

#include <span>

extern "C" {
#include "core/acl/access.h"
#include "core/wire/writer.h"
#include "io/os/address.h"
#include "io/security/auth/audit.h"
#include "io/security/auth/authenticator.h"
#include "io/security/sasl/exchange.h"
#include "io/security/sasl/principal.h"
#include "io/security/sasl/quorum.h"
}

namespace
{

#define DIGEST " org.apache.zookeeper.server.auth.DigestLoginModule required "
#define KERBEROS " com.sun.security.auth.module.Krb5LoginModule required "

/* The options of section S as name=value lines, or the error. */
std::string jaas(const std::string &text)
{
    auto property = [](const void *, const char *name) {
        return strcmp(name, "home") == 0 ? "/srv" : nullptr;
    };
    jaas_section section;
    struct error error;
    if (jaas_parse(bytes_of(text), "S", property, nullptr, &section, &error) != 0)
        return error.text;
    std::string found;
    for (const jaas_module &module : std::span(section.modules, section.module_count)) {
        for (const jaas_option &option : std::span(module.options, module.option_count))
            found += std::string(option.name) + "=" + option.value + "\n";
    }
    jaas_section_free(&section);
    return found;
}

TEST(Jaas, ReadsFilesAsPeopleWriteThem)
{
    EXPECT_EQ(jaas("\xef\xbb\xbf// née\r\nOther { M optional x=\"${unset}\"; };\r\n"
                   "/* S { */ \"S\"{a.B REQUIRED\tuser_a = \"p;\\\"\\\\\\101//\" b=true\r\n"
                   "'user_c@d'='${home}${/}${k' ; c.D sufficient e=\"\";};"),
              "user_a=p;\"\\A//\nb=true\nuser_c@d=/srv/${k\ne=\n");
    EXPECT_EQ(jaas(""), "");
}

TEST(Jaas, NamesTheLineAndQuotesNothing)
{
    EXPECT_EQ(jaas("S {\nM required\na=\"secret\"\n};"),
              "line 4: expected an option, or the ';' that ends them");
    EXPECT_EQ(jaas("S { M required a=my secret; };"),
              "line 1: expected '=' after an option's name");
    EXPECT_EQ(jaas("S {\nM required a=\"secret;\n};"), "line 2: a quote is not closed");
    EXPECT_EQ(jaas("S { M required; }"), "line 1: expected ';' after '}', but the file ends");
    EXPECT_EQ(jaas("\n/* open\n\n"), "line 2: a comment is not closed");
    EXPECT_EQ(jaas("S { M a=b; };"),
              "line 1: expected required, requisite, sufficient or optional");
    EXPECT_EQ(jaas("S {};\nS {};"), "line 2: a second section named S");
    EXPECT_EQ(jaas("S { M required a=\"${secret}\"; };"),
              "line 1: a ${...} names a property that is not set");
    const std::string whole = "S { M required a=\"b\\\\\" /* c */ d=e; };";
    for (size_t size = 1; size < whole.size(); size++)
        EXPECT_SAYS(jaas(whole.substr(0, size)), "line 1: ");
}

TEST(DigestMd5, AnswersTheExampleOfRfc2831)
{
    jaas_option user = {(char *)"user_chris", (char *)"secret"};
    jaas_module module = {nullptr, &user, 1};
    sasl_login login = {{&module, 1}};
    auto answer = [&](const std::string &response) {
        sasl_exchange *exchange = sasl_accept(&login, {"imap", "elwood.innosoft.com"});
        Bytes reply;
        EXPECT_EQ(sasl_step(exchange, SLICE_NULL, &reply), SASL_CONTINUE);
        reply.take();
        strcpy(exchange->nonce, "OA6MG9tEQGm2hh");
        bool done = sasl_step(exchange, bytes_of(response), &reply) == SASL_DONE;
        std::string said = done ? reply.take() : "failed";
        EXPECT_EQ(sasl_step(exchange, bytes_of(response), &reply), SASL_FAILED);
        sasl_exchange_free(exchange);
        return said;
    };
    const std::string good = "username=\"chris\",realm=\"elwood.innosoft.com\","
                             "nonce=\"OA6MG9tEQGm2hh\",cnonce=\"OA6MHXh6VqTrRk\","
                             "digest-uri=\"imap/elwood.innosoft.com\","
                             "response=d388dad90d4bbd760a152321f2143af7";
    const std::string proof = "rspauth=ea40f60335c427b5527b84dbabcdfffd";
    EXPECT_EQ(answer("charset=utf-8,nc=00000001,qop=auth," + good), proof);
    EXPECT_EQ(answer(" , MaxBuf = 1 ,QOP = \"a\\uth\" ," + good + ","), proof);
    for (const char *extra : {",qop=auth-conf", ",nc=00000002", ",username=x", ",authzid=x", ",x"})
        EXPECT_EQ(answer(good + extra), "failed") << extra;
    for (size_t at = 0; at < good.size(); at++) {
        std::string altered = good;
        altered[at] ^= 1;
        EXPECT_EQ(answer(altered), "failed") << altered;
        EXPECT_EQ(answer(good.substr(0, at)), "failed");
    }
}

std::string mapped(const char *name, const char *rules, bool remove_host, bool remove_realm)
{
    struct error error;
    name_map *map = name_map_make({rules, "HOME", remove_host, remove_realm}, &error);
    if (map == nullptr)
        return error.text;
    char *id = name_map_apply(map, name);
    std::string copy = id;
    free(id);
    name_map_free(map);
    return copy;
}

TEST(Principal, BecomesAnIdentityByTheRules)
{
    EXPECT_EQ(mapped("kafka/a@HOME", nullptr, false, false), "kafka/a@HOME");
    EXPECT_EQ(mapped("kafka/a@HOME", nullptr, true, false), "kafka@HOME");
    EXPECT_EQ(mapped("kafka/a@HOME", nullptr, false, true), "kafka/a");
    EXPECT_EQ(mapped("kafka/a@HOME", nullptr, true, true), "kafka");
    EXPECT_EQ(mapped("kafka/a@AWAY", nullptr, true, true), "kafka/a@AWAY");
    EXPECT_EQ(mapped("no/realm", nullptr, true, true), "no/realm");

    const char *rules =
        "RULE:[2:$1@$0](nn\\d@AWAY)s/(..).*/hdfs-$1/ RULE:[1:$1.$0]s/[.A]/_/g DEFAULT";
    EXPECT_EQ(mapped("nn1/a@AWAY", rules, true, true), "hdfs-nn");
    EXPECT_EQ(mapped("nn1/a@AWAY.TOO", rules, true, true), "nn1/a@AWAY.TOO");
    EXPECT_EQ(mapped("bob@AWAY", rules, true, true), "bob__W_Y");
    EXPECT_EQ(mapped("bob/a@HOME", rules, true, true), "bob");
    EXPECT_EQ(mapped("bob@HOME", "RULE:[1:$1@x]", true, true), "bob@HOME");
    for (const char *bad : {"RULE:[1:$2]", "RULE:[1:$", "RULE:[1:$1]([)", "RULE:[1:$1]s/a", "x"})
        EXPECT_SAYS(mapped("a", bad, true, true), "malformed") << bad;
}

class Auth : public Scratch
{
protected:
    ~Auth() override
    {
        authenticator_free(auth);
    }
    /* Returns the error, if there is one. */
    std::string open()
    {
        authenticator_free(auth);
        identities.size = 0;
        auth = authenticator_open(config, &error);
        return auth != nullptr ? "" : error.text;
    }
    auth_verdict add(const char *scheme, const std::string &credential)
    {
        return auth_add_credential(auth, slice_text(scheme), bytes_of(credential), &identities);
    }
    std::string held()
    {
        Bytes text;
        reader list = reader_of(buffer_slice(&identities));
        for (int32_t left = reader_i32(&list); left > 0; left--) {
            identity each = reader_identity(&list);
            buffer_printf(&text, "%.*s:%.*s ", SLICE_ARGS(each.scheme), SLICE_ARGS(each.id));
        }
        return text.take();
    }
    /* Returns the last reply's error, and whether to close. */
    std::pair<int32_t, bool> log_in(const char *user, const char *password)
    {
        sasl_login login = {.user = user, .password = password};
        sasl_exchange *client = sasl_dial(&login, {"zookeeper", "zk-sasl-md5"}, "");
        auth_sasl server = {};
        Bytes token;
        for (slice reply = SLICE_NULL; sasl_step(client, reply, &token) == SASL_CONTINUE;) {
            auth_sasl_step(auth, &server, bytes_of(token.take()));
            auth_add_sasl(auth, &server, &identities);
            reader body = reader_of(buffer_slice(&server.body));
            reply = reader_slice(&body);
        }
        std::pair outcome(server.error, server.close);
        auth_sasl_free(&server);
        sasl_exchange_free(client);
        return outcome;
    }

    authenticator *auth = nullptr;
    Bytes identities;
};

TEST_F(Auth, GivesIdentitiesByScheme)
{
    config->auth.super_digest = "super:D/InIHSb7yEEbrWz8b9l71RjZJU=";
    config->auth.x509_super_user = "CN=root";
    ASSERT_EQ(open(), "");
    address peer;
    address_parse("::1", 1, &peer);
    auth_add_address(&peer.any, &identities);
    EXPECT_EQ(add("ip", "10.0.0.1"), AUTH_ACCEPTED);
    for (const char *scheme : {"x509", "sasl", "world", "super", "ensemble", ""})
        EXPECT_EQ(add(scheme, "x"), AUTH_FAILED) << scheme;
    EXPECT_EQ(add("digest", "super:test"), AUTH_ACCEPTED);
    EXPECT_EQ(add("digest", "super:test"), AUTH_ACCEPTED);
    auth_add_certificate(auth, "CN=root", &identities);
    EXPECT_EQ(add("x509", ""), AUTH_ACCEPTED);
    EXPECT_EQ(held(), "ip:0:0:0:0:0:0:0:1 super: digest:super:D/InIHSb7yEEbrWz8b9l71RjZJU= "
                      "super:CN=root x509:CN=root ");
    EXPECT_EQ(add("digest", std::string(AUTH_MOST_IDENTITY_BYTES, 'u') + ":p"), AUTH_FAILED);

    config->auth.digest_algorithm = "SHA-256";
    ASSERT_EQ(open(), "");
    add("digest", "abc");
    EXPECT_EQ(held(), "digest:abc:ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0= ");
    config->auth.digest_algorithm = "ROT13";
    EXPECT_SAYS(open(), "digestAlg: ROT13");
    config->access.digest_scheme = false;
    ASSERT_EQ(open(), "");
    EXPECT_EQ(add("digest", "a:b"), AUTH_FAILED);
}

TEST_F(Auth, ClosesOnAnotherEnsemblesName)
{
    config->auth.ensemble_scheme = true;
    config->auth.ensemble_names = "east , far west";
    ASSERT_EQ(open(), "");
    for (const char *name : {"east", "far west", ""})
        EXPECT_EQ(add("ensemble", name), AUTH_ACCEPTED);
    EXPECT_EQ(add("ensemble", "west"), AUTH_CLOSE);
    EXPECT_EQ(held(), "");
}

TEST_F(Auth, DecidesWhatASaslFailureCosts)
{
    const std::pair<int32_t, bool> kept(ZK_OK, false), failed(ZK_AUTH_FAILED, true);
    ASSERT_EQ(open(), "");
    EXPECT_EQ(log_in("bob", "pw"), kept);
    EXPECT_EQ(held(), "");

    const char *super_users[] = {"other", "böb", nullptr}, *schemes[] = {"sasl", nullptr};
    config->sasl.super_users = super_users;
    config->sasl.super_password = "override";
    config->sasl.jaas_file = write("jaas", "Server {" DIGEST "user_böb=\"p€\" user_super=old; };");
    ASSERT_EQ(open(), "");
    EXPECT_EQ(log_in("böb", "wrong"), failed);
    EXPECT_EQ(log_in("nobody", ""), failed);
    EXPECT_EQ(log_in("super", "old"), failed);
    EXPECT_EQ(held(), "");
    EXPECT_EQ(log_in("super", "override"), kept);
    EXPECT_EQ(log_in("böb", "p€"), kept);
    EXPECT_EQ(held(), "sasl:super sasl:böb super: ");

    config->sasl.allow_failed_clients = true;
    ASSERT_EQ(open(), "");
    EXPECT_EQ(log_in("böb", "wrong"), kept);
    EXPECT_EQ(held(), "");

    config->auth.enforce = true;
    config->auth.enforced_schemes = schemes;
    ASSERT_EQ(open(), "");
    EXPECT_EQ(log_in("böb", "wrong"), std::pair(int32_t{ZK_SESSION_CLOSED_REQUIRE_AUTH}, true));
    add("digest", "böb:p€");
    EXPECT_FALSE(auth_is_sufficient(auth, buffer_slice(&identities)));
    log_in("böb", "p€");
    EXPECT_TRUE(auth_is_sufficient(auth, buffer_slice(&identities)));
}

TEST_F(Auth, RefusesAJaasFileThatCannotServe)
{
    const std::string keytab = "Server {" KERBEROS "useKeyTab=true principal=\"zk/a@B\" keyTab=\"";
    const std::pair<std::string, std::string> cases[] = {
        {"Server {", "line 1"},
        {"Client {" DIGEST "; };", "no section Server"},
        {"Server { my.LdapModule required; };", "only DigestLoginModule and Krb5LoginModule"},
        {"Server {" KERBEROS "; };", "useKeyTab=true"},
        {keytab + path("absent") + "\"; };", std::string(path("absent")) + ": No such file"},
        {keytab + write("junk", "junk") + "\"; };", std::string("keytab ") + path("junk")},
    };
    config->sasl.server_context_is_set = true;
    for (const auto &[text, cause] : cases) {
        config->sasl.jaas_file = write("jaas", text);
        std::string said = open();
        EXPECT_SAYS(said, config->sasl.jaas_file);
        EXPECT_SAYS(said, cause);
    }
}

class Quorum : public Scratch
{
protected:
    void open(const std::string &password, bool required)
    {
        config->quorum.auth.sasl_enabled = config->quorum.auth.learner_requires_sasl = true;
        config->quorum.auth.server_requires_sasl = required;
        config->sasl.jaas_file = write("jaas", "QuorumServer {" DIGEST "user_m=right; };"
                                               "QuorumLearner {" DIGEST "username=m password=" +
                                                   password + "; };");
        ASSERT_EQ(quorum_sasl_open(config, &sasl, &error), 0) << error.text;
        dialler = quorum_exchange_dial(sasl, "host");
        listener = quorum_exchange_accept(sasl, nullptr, 0);
    }
    ~Quorum() override
    {
        quorum_exchange_free(dialler);
        quorum_exchange_free(listener);
        quorum_sasl_free(sasl);
    }
    /* A byte at a time. */
    static void deliver(quorum_exchange *to, quorum_sasl_status &status, Bytes &in, Bytes &out)
    {
        Bytes arrived;
        for (char byte : in.take()) {
            ASSERT_EQ(status, QUORUM_SASL_NEEDS_INPUT);
            buffer_append(&arrived, slice_of(&byte, 1));
            status = quorum_exchange_step(to, &arrived, &out);
        }
        EXPECT_EQ(arrived.size, 0u);
    }
    std::pair<quorum_sasl_status, quorum_sasl_status> converse()
    {
        quorum_sasl_status dialling = quorum_exchange_step(dialler, &down, &up);
        quorum_sasl_status listening = QUORUM_SASL_NEEDS_INPUT;
        while (up.size > 0) {
            deliver(listener, listening, up, down);
            deliver(dialler, dialling, down, up);
        }
        return {dialling, listening};
    }

    quorum_sasl *sasl = nullptr;
    quorum_exchange *dialler = nullptr, *listener = nullptr;
    Bytes up, down;
};

TEST_F(Quorum, AdmitsTheRightPassword)
{
    open("right", true);
    EXPECT_EQ(converse(), std::pair(QUORUM_SASL_ADMITTED, QUORUM_SASL_ADMITTED));
}

TEST_F(Quorum, RefusesAWrongPassword)
{
    open("other", true);
    EXPECT_EQ(converse(), std::pair(QUORUM_SASL_REFUSED, QUORUM_SASL_REFUSED));
    EXPECT_STREQ(quorum_exchange_failure(listener), "the password of m is wrong");
}

TEST_F(Quorum, LeavesAPlainPacketForTheNextProtocolIfItMay)
{
    open("right", false);
    buffer_append(&up, slice_text("a plain packet"));
    EXPECT_EQ(quorum_exchange_step(listener, &up, &down), QUORUM_SASL_ADMITTED);
    config->quorum.auth.server_requires_sasl = true;
    EXPECT_EQ(quorum_exchange_step(listener, &up, &down), QUORUM_SASL_REFUSED);
    EXPECT_EQ(up.take(), "a plain packet");
}

TEST_F(Quorum, DistrustsAListenerThatProvesNothingAndAHugeToken)
{
    open("right", true);
    quorum_exchange_step(dialler, &down, &up);
    quorum_exchange_step(listener, &up, &down);
    store_i32(down.data + 8, 1);
    buffer_append(&up, slice_of(down.data, 12));
    EXPECT_EQ(quorum_exchange_step(dialler, &down, &up), QUORUM_SASL_REFUSED);
    put_i32(&up, INT32_MAX);
    EXPECT_EQ(quorum_exchange_step(listener, &up, &down), QUORUM_SASL_REFUSED);
}

TEST_F(Auth, AuditLinesCannotBeForged)
{
    ASSERT_EQ(open(), "");
    add("digest", "eve\tresult=success\n:password");
    config->auth.audit = true;
    config->auth.audit_file = path("no/folder");
    audit_log *audit;
    EXPECT_EQ(audit_open(config, &audit, &error), -1);
    EXPECT_SAYS(error.text, "no/folder: No such file");

    config->auth.audit_file = path("audit");
    ASSERT_EQ(audit_open(config, &audit, &error), 0);
    Bytes body;
    put_text(&body, "/a\nb");
    put_i32(&body, 1);
    put_acl_entry(&body, {PERM_READ | PERM_ADMIN, slice_text("digest"), slice_text("bob:hash")});
    put_i32(&body, ANY_VERSION);
    write_request request = {0x1f, 1, OP_SET_ACL, buffer_slice(&body), buffer_slice(&identities)};
    audit_write(audit, &request, nullptr);
    audit_close(audit);
    std::string lines = read("audit");
    EXPECT_EQ(lines.substr(lines.find("Z AUDIT ")),
              "Z AUDIT session=0x1f\tuser=eve\\x09result=success\\x0a\tip=\toperation=setAcl\t"
              "znode=/a\\x0ab\tacl=digest:bob:x:ra\tresult=failure\n");
}

} // namespace
