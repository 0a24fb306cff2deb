#include "tests/unit/io/security/scratch.h"

#include <openssl/ssl.h>
#include <random>

extern "C" {
#include "io/os/address.h"
#include "io/security/tls/engine.h"
#include "io/security/tls/store.h"
}

namespace
{

struct End {
    tls_engine *engine = nullptr;
    tls_status status = TLS_NEEDS_INPUT;
    Bytes wire;

    ~End()
    {
        tls_engine_free(engine);
    }
    void hear(End &other)
    {
        if (status == TLS_NEEDS_INPUT)
            status = tls_handshake(engine, bytes_of(other.wire.take()), &wire);
    }
};

class Tls : public Scratch
{
protected:
    Tls()
    {
        issue("ca", "", "/CN=authority", "basicConstraints=CA:true");
        issue("server", "ca", "/CN=server");
        issue("client", "ca", "/CN=client");
        for (tls_settings *each : {&listener, &dialler}) {
            *each = config->quorum_tls;
            each->trust_store.location = path("ca.crt");
            each->allow_reverse_dns = false;
        }
        listener.key_store.location = path("server.pem");
        dialler.key_store.location = path("client.pem");
    }
    ~Tls() override
    {
        for (tls_context *each : contexts)
            tls_context_free(each);
    }

    /* Makes NAME.key, NAME.crt, and NAME.pem with both. */
    void issue(const std::string &name, const std::string &issuer, const std::string &subject,
               const std::string &extensions = "subjectAltName=IP:127.0.0.1", int days = 2)
    {
        write("extensions", extensions);
        write("subject", subject);
        run("n=" + name + " i=" + issuer + " && openssl req -new -newkey ec -pkeyopt " +
            "ec_paramgen_curve:P-256 -nodes -utf8 -keyout $n.key -subj \"$(cat subject)\" >csr "
            "&& " +
            "openssl x509 -req -in csr -extfile extensions -out $n.crt -days " +
            std::to_string(days) + (issuer.empty() ? " -key $n.key" : " -CA $i.crt -CAkey $i.key") +
            " && cat $n.key $n.crt >$n.new && mv $n.new $n.pem");
    }

    tls_context *open(const tls_settings &chosen)
    {
        return contexts.emplace_back(tls_context_open(&chosen, &error));
    }
    std::string refusal()
    {
        return open(listener) == nullptr ? error.text : "it opened";
    }

    /* Returns the first failure, or else the subject that the listener saw. */
    std::string shake(tls_context *accepting, tls_context *dialling, const char *host = "127.0.0.1")
    {
        if (accepting == nullptr || dialling == nullptr)
            return error.text;
        address loopback;
        address_parse("127.0.0.1", 1, &loopback);
        server = std::make_unique<End>();
        client = std::make_unique<End>();
        server->engine = tls_accept(accepting, &loopback.any);
        client->engine = tls_connect(dialling, host, &loopback.any);
        for (int round = 0; round < 3; round++) {
            client->hear(*server);
            if (client->status == TLS_FAILED)
                return std::string("dialler: ") + tls_failure(client->engine);
            server->hear(*client);
            if (server->status == TLS_FAILED)
                return std::string("listener: ") + tls_failure(server->engine);
        }
        EXPECT_EQ(client->status, TLS_OK);
        EXPECT_EQ(server->status, TLS_OK);
        const char *subject = tls_peer_subject(server->engine);
        return subject != nullptr ? subject : "anonymous";
    }
    std::string shake(const char *host = "127.0.0.1")
    {
        tls_context *accepting = open(listener);
        return shake(accepting, accepting != nullptr ? open(dialler) : nullptr, host);
    }

    tls_settings listener, dialler;
    std::vector<tls_context *> contexts;
    std::unique_ptr<End> server, client;
};

TEST_F(Tls, CarriesDataHoweverItIsCutUp)
{
    std::mt19937 random(1);
    for (const char *version : {"TLSv1.2", "TLSv1.3"}) {
        dialler.enabled_protocols = version;
        ASSERT_EQ(shake(), "CN=client");
        std::string sent;
        for (size_t size : {1, 0, 100, 16384, 16385, 200000, 7, 7, 7}) {
            std::string message(size, 'a' + random() % 26);
            ASSERT_EQ(tls_encrypt(client->engine, bytes_of(message), &client->wire), TLS_OK);
            sent += message;
        }
        std::string wire = client->wire.take(), received;
        for (size_t at = 0, size; at < wire.size(); at += size) {
            size = 1 + random() % (random() % 2 ? 9 : 40000);
            Bytes plain;
            ASSERT_EQ(
                tls_decrypt(server->engine, bytes_of(wire.substr(at, size)), &plain, &server->wire),
                TLS_OK);
            received += plain.take();
        }
        EXPECT_TRUE(received == sent);

        Bytes plain;
        tls_encrypt(server->engine, bytes_of("last"), &server->wire);
        tls_shutdown(server->engine, &server->wire);
        EXPECT_EQ(tls_decrypt(client->engine, bytes_of(server->wire.take()), &plain, &client->wire),
                  TLS_CLOSED);
        EXPECT_EQ(plain.take(), "last");
    }
}

TEST_F(Tls, KeepsDataThatArrivesWithTheHandshakeAndRefusesAlteredData)
{
    listener.verify_host_names = dialler.verify_host_names = false;
    End accepting, dialling;
    accepting.engine = tls_accept(open(listener), nullptr);
    dialling.engine = tls_connect(open(dialler), "anything", nullptr);
    dialling.hear(accepting);
    EXPECT_TRUE(tls_begins(buffer_slice(&dialling.wire)));
    EXPECT_FALSE(tls_begins(slice_of("\0\0\0\x2d\0", TLS_SNIFF_BYTES)));
    accepting.hear(dialling);
    dialling.hear(accepting);
    ASSERT_EQ(dialling.status, TLS_OK);
    tls_encrypt(dialling.engine, bytes_of("early"), &dialling.wire);
    accepting.hear(dialling);
    ASSERT_EQ(accepting.status, TLS_OK);
    Bytes plain;
    EXPECT_EQ(tls_decrypt(accepting.engine, SLICE_NULL, &plain, &accepting.wire), TLS_OK);
    EXPECT_EQ(plain.take(), "early");

    tls_encrypt(dialling.engine, bytes_of("altered"), &dialling.wire);
    dialling.wire.data[8] ^= 1;
    EXPECT_EQ(tls_decrypt(accepting.engine, buffer_slice(&dialling.wire), &plain, &accepting.wire),
              TLS_FAILED);
    EXPECT_EQ(plain.take(), "");
    EXPECT_EQ(tls_encrypt(accepting.engine, bytes_of("more"), &accepting.wire), TLS_FAILED);
}

TEST_F(Tls, ReadsEveryKindOfKeyStore)
{
    const std::string exported = "openssl pkcs12 -export -in client.pem -out store -passout pass:";
    const std::pair<std::string, const char *> kinds[] = {
        {exported + "pässword", "pässword"},
        {exported + "secret -legacy", "secret"},
        {exported, nullptr},
        {exported + " -keypbe NONE -certpbe NONE -nomac", nullptr},
        {"openssl pkcs8 -topk8 -in client.key -passout pass:secret | cat client.crt - >store",
         "secret"},
        {"openssl ec -in client.key -aes128 -passout pass:secret | cat - client.crt >store",
         "secret"},
        {"cat ca.crt client.crt client.key >store", "unused"},
        {"{ printf '\\357\\273\\277'; sed 's/$/\\r/' client.pem; } >store", nullptr},
        {"{ echo 'key: |'; sed 's/^/  /' client.pem; } >store", nullptr},
    };
    for (const auto &[command, password] : kinds) {
        run(command);
        dialler.key_store = {path("store"), password};
        EXPECT_EQ(shake(), "CN=client") << command;
    }
    run(exported +
        "secret && openssl pkcs12 -export -nokeys -in ca.crt -passout pass:secret >trust");
    dialler.key_store = {path("store"), "overridden", write("password", "secret\r\n")};
    dialler.trust_store = {path("trust"), "secret"};
    EXPECT_EQ(shake(), "CN=client");
}

TEST_F(Tls, NamesTheFileAndTheCauseButNoPassword)
{
    issue("old", "ca", "/CN=old", "", -1);
    const std::string exported = "openssl pkcs12 -export -in server.pem -passout pass:right";
    const std::pair<std::string, const char *> cases[] = {
        {"rm -f store", "No such file"},
        {": >store", "empty"},
        {"echo text >store", "not a PEM, PKCS12 or JKS"},
        {exported + " >store", "password is wrong"},
        {exported + " | head -c 300 >store", "cut short"},
        {"openssl pkcs8 -topk8 -in server.key -passout pass:right | cat - server.crt >store",
         "password is wrong"},
        {"head -c 400 server.pem >store", "PEM block 2 is damaged"},
        {"cp server.crt store", "no private key"},
        {"cp server.key store", "no certificate"},
        {"cat client.key server.crt >store", "does not match"},
        {"cp old.pem store", "CN=old expired on 20"},
        {"truncate -s 17M store", "larger than 16 MiB"},
    };
    listener.key_store = {path("store"), "hunter2"};
    for (const auto &[command, cause] : cases) {
        run(command);
        std::string said = refusal();
        EXPECT_SAYS(said, std::string("key store ") + path("store"));
        EXPECT_SAYS(said, cause);
        EXPECT_EQ(said.find("hunter2"), std::string::npos);
    }

    /* The issuer of a key's certificate is not thereby trusted. */
    run(exported + " -certfile ca.crt >store");
    listener.key_store = listener.trust_store = {path("store"), "right"};
    EXPECT_SAYS(refusal(), "no trusted certificate");
    listener.key_store = {};
    EXPECT_SAYS(refusal(), "ssl.quorum.keyStore.location is not set");
}

TEST_F(Tls, RefusesEveryDamagedJks)
{
    run("keytool -J-XX:TieredStopAtLevel=1 -genkeypair -keyalg EC -dname CN=java -ext "
        "san=ip:127.0.0.1 -storetype JKS -keystore store -storepass secret -keypass secret");
    const std::string whole = read("store");
    store parsed;
    ASSERT_EQ(store_parse(bytes_of(whole), "secret", STORE_FOR_KEYS, &parsed, &error), 0);
    EXPECT_EQ(X509_check_private_key(sk_X509_value(parsed.certificates, 0), parsed.keys[0]), 1);
    EXPECT_EQ(sk_X509_num(parsed.anchors), 0);
    store_free(&parsed);

    EXPECT_EQ(store_parse(bytes_of(whole), "other", STORE_FOR_KEYS, &parsed, &error), -1);
    EXPECT_SAYS(error.text, "password is wrong");
    for (size_t at = 0; at < whole.size(); at += 3) {
        std::string altered = whole;
        altered[at] ^= 0x81;
        for (const std::string &bad : {altered, whole.substr(0, at)})
            ASSERT_EQ(store_parse(bytes_of(bad), "secret", STORE_FOR_KEYS, &parsed, &error), -1);
    }
}

TEST_F(Tls, AsksForCertificatesAsClientAuthSays)
{
    issue("other", "", "/CN=other", "basicConstraints=CA:true");
    issue("stranger", "other", "/CN=stranger");
    auto with = [&](const char *certificate, const char *key) {
        contexts.push_back(tls_context_for_client(path("ca.crt"), certificate, key, true, &error));
        tls_context *dialling = contexts.back();
        return shake(open(listener), dialling);
    };
    EXPECT_EQ(with(path("client.crt"), path("client.key")), "CN=client");
    EXPECT_SAYS(with(nullptr, nullptr), "listener: peer did not return a certificate");
    listener.client_auth = TLS_CLIENT_AUTH_WANT;
    EXPECT_EQ(with(nullptr, nullptr), "anonymous");
    EXPECT_SAYS(with(path("stranger.pem"), nullptr), "listener: the certificate of CN=stranger");
    listener.client_auth = TLS_CLIENT_AUTH_NONE;
    EXPECT_EQ(with(path("client.pem"), nullptr), "anonymous");

    /* A dialler verifies whatever its own clientAuth is. */
    dialler.client_auth = TLS_CLIENT_AUTH_NONE;
    listener.key_store.location = path("stranger.pem");
    EXPECT_SAYS(shake(), "dialler: the certificate of CN=stranger is refused");
}

TEST_F(Tls, SendsItsChainAndTrustsAnIntermediate)
{
    issue("middle", "ca", "/CN=middle", "basicConstraints=CA:true");
    issue("leaf", "middle", "/CN=leaf");
    dialler.key_store.location =
        write("chain", read("ca.crt") + read("middle.crt") + read("leaf.pem"));
    EXPECT_EQ(shake(), "CN=leaf");
    listener.trust_store.location = path("middle.crt");
    EXPECT_EQ(shake(), "CN=leaf");
    dialler.key_store.location = path("client.pem");
    EXPECT_SAYS(shake(), "CN=client is refused");
}

TEST_F(Tls, ChecksHostNamesInBothDirections)
{
    issue("server", "ca", "/CN=zk9.example.test", "subjectAltName=DNS:*.quorum.example.test");
    EXPECT_EQ(shake("ZK1.quorum.example.test"), "CN=client");
    EXPECT_SAYS(shake("a.b.quorum.example.test"), "does not name the host a.b.quorum");
    EXPECT_SAYS(shake("zk9.example.test"), "dialler: the certificate of CN=zk9");
    issue("server", "ca", "/CN=zk9.example.test", "");
    EXPECT_EQ(shake("zk9.example.test"), "CN=client");

    issue("server", "ca", "/CN=server");
    issue("client", "ca", "/CN=client", "subjectAltName=DNS:localhost");
    EXPECT_SAYS(shake("any.example.test"), "listener: the certificate of CN=client");
    listener.allow_reverse_dns = true;
    EXPECT_EQ(shake(), "CN=client");
    issue("client", "ca", "/CN=127.0.0.1", "subjectAltName=IP:127.0.0.2");
    EXPECT_SAYS(shake(), "does not name the host localhost or its address 127.0.0.1");
    listener.verify_client_host_names = false;
    EXPECT_EQ(shake(), "CN=127.0.0.1");
}

TEST_F(Tls, TakesProtocolsAndCiphersByJavasNames)
{
    listener.protocol = "TLSv1.2";
    dialler.enabled_protocols = "TLSv1.3";
    EXPECT_SAYS(shake(), "listener: unsupported protocol");
    listener.protocol = "TLSv1.3";
    dialler.enabled_protocols = "TLSv1.1, TLSv1.2";
    EXPECT_SAYS(shake(), "listener: unsupported protocol");
    listener.enabled_protocols = "TLSv1.2";
    listener.cipher_suites = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,NO_SUCH_SUITE";
    EXPECT_EQ(shake(), "CN=client");
    dialler.cipher_suites = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
    EXPECT_SAYS(shake(), "listener: no shared cipher");

    listener.cipher_suites = "TLS_AES_128_GCM_SHA256";
    EXPECT_SAYS(refusal(), "ssl.quorum.ciphersuites: none of");
    listener.enabled_protocols = "TLSv1";
    EXPECT_SAYS(refusal(), "must allow TLSv1.2 or TLSv1.3");
    listener.enabled_protocols = "TLS1.2";
    EXPECT_SAYS(refusal(), "TLS1.2 is not a known protocol");
}

TEST_F(Tls, ReloadsOnlyWhatIsGood)
{
    tls_context *accepting = open(listener), *dialling = open(dialler);
    EXPECT_EQ(tls_context_refresh(dialling, &error), 0);
    issue("client", "ca", "/CN=renewed");
    EXPECT_EQ(shake(accepting, dialling), "CN=client");
    EXPECT_EQ(tls_context_refresh(dialling, &error), 1);
    EXPECT_EQ(shake(accepting, dialling), "CN=renewed");
    write("client.pem", "half written");
    EXPECT_EQ(tls_context_refresh(dialling, &error), -1);
    EXPECT_EQ(tls_context_refresh(dialling, &error), 0);
    EXPECT_EQ(shake(accepting, dialling), "CN=renewed");
}

} // namespace
