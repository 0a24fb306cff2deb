// JAAS files, JKS stores and DIGEST-MD5.
#include "tests/fuzz/fuzz.h"

#include <openssl/err.h>
#include <openssl/pkcs12.h>
#include <openssl/sha.h>

extern "C" {
#include "io/security/sasl/exchange.h"
#include "io/security/tls/store.h"
}

static const char JAAS_FILE[] = R"(/* both ends */
Server {
  org.apache.zookeeper.server.auth.DigestLoginModule required // of clients
    user_bob="se\"cr\101t" user_ann='${user.name}${/}' debug=true;
  other.Module optional;
};
"Client" { a.B sufficient username="bob"; };
)";

static bool parse_jaas(slice text, jaas_section *out)
{
    auto property = [](const void *, const char *name) { return *name == 'u' ? "ann" : nullptr; };
    error why;
    return jaas_parse(text, "Server", property, nullptr, out, &why) == 0;
}

static bool run_jaas(const std::string &input)
{
    jaas_section section;
    if (!parse_jaas(Piece(input).bytes(), &section))
        return false;
    for (size_t i = 0; i < section.module_count; i++)
        jaas_value(&section.modules[i], "user_bob");
    jaas_section_free(&section);
    return true;
}

static Inputs jaas_seeds()
{
    return {JAAS_FILE, "\xef\xbb\xbfServer{a requisite b=c;};\r\n"};
}

// Of the password "pw", as JKS hashes it.
static std::string keyed_sha1(const std::string &bytes)
{
    std::string whole = std::string("\0p\0w", 4) + bytes, sum(SHA_DIGEST_LENGTH, 0);
    SHA1(bytes_of(whole).data, whole.size(), (uint8_t *)sum.data());
    return sum;
}

// The input is what lies between the magic and the checksum.
static bool run_jks(const std::string &input)
{
    std::string file = "\xfe\xed\xfe\xed" + input;
    Piece sealed(file + keyed_sha1("Mighty Aphrodite" + file));
    bool loaded = true;
    for (store_use use : {STORE_FOR_KEYS, STORE_FOR_TRUST}) {
        struct store store;
        error why;
        if (store_parse(sealed.bytes(), "pw", use, &store, &why) == 0)
            store_free(&store);
        else
            loaded = false;
        ERR_clear_error();
    }
    return loaded;
}

template <typename Object>
static std::string der_of(int (*encode)(const Object *, uint8_t **), Object *object)
{
    uint8_t *der = nullptr;
    int size = encode(object, &der);
    ASSERT(size > 0);
    std::string text = text_of(slice_of(der, size));
    OPENSSL_free(der);
    return text;
}

static std::string certificate_of(EVP_PKEY *key)
{
    X509 *certificate = X509_new();
    ASN1_TIME_set(X509_getm_notBefore(certificate), 0);
    ASN1_TIME_set(X509_getm_notAfter(certificate), 1);
    X509_set_pubkey(certificate, key);
    X509_sign(certificate, key, nullptr);
    std::string der = der_of(i2d_X509, certificate);
    X509_free(certificate);
    return der;
}

static std::string envelope_of(EVP_PKEY *key)
{
    std::string plain = der_of(i2d_PrivateKey, key), pad(SHA_DIGEST_LENGTH, 's'), sealed = pad;
    for (size_t i = 0; i < plain.size(); i++) {
        if (i % pad.size() == 0)
            pad = keyed_sha1(pad);
        sealed += (char)(plain[i] ^ pad[i % pad.size()]);
    }
    sealed += keyed_sha1(plain);

    X509_SIG *envelope = X509_SIG_new();
    X509_ALGOR *algorithm;
    ASN1_OCTET_STRING *content;
    X509_SIG_getm(envelope, &algorithm, &content);
    X509_ALGOR_set0(algorithm, OBJ_txt2obj("1.3.6.1.4.1.42.2.17.1.1", 1), V_ASN1_NULL, nullptr);
    ASN1_OCTET_STRING_set(content, bytes_of(sealed).data, (int)sealed.size());
    std::string der = der_of(i2d_X509_SIG, envelope);
    X509_SIG_free(envelope);
    return der;
}

static Inputs jks_seeds()
{
    static const uint8_t secret[32] = {1};
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, secret, sizeof secret);
    std::string name = byte(0) + byte(5) + "X.509";
    Inputs seeds;
    for (int32_t version : {1, 2}) {
        std::string certificate = (version == 2 ? name : "") + str(certificate_of(key));
        std::string trusted = i32(2) + name + i64(0) + certificate;
        std::string own = i32(1) + name + i64(0) + str(envelope_of(key)) + i32(1) + certificate;
        seeds.push_back((i32(version) + i32(2)).append(trusted).append(own));
    }
    EVP_PKEY_free(key);
    return seeds;
}

// One end of an exchange after its first step, with what was random in it fixed.
struct DigestEnd {
    sasl_exchange *exchange;
    std::string reply;

    explicit DigestEnd(bool dials)
    {
        static sasl_login login{.user = "bob", .password = "se\"crAt"};
        ASSERT(login.section.module_count > 0 || parse_jaas(slice_text(JAAS_FILE), &login.section));
        sasl_service service{"zookeeper", "zk-sasl-md5"};
        exchange = dials ? sasl_dial(&login, service, "peer") : sasl_accept(&login, service);
        step(slice_text(""));
    }

    DigestEnd(const DigestEnd &) = delete;

    ~DigestEnd()
    {
        sasl_exchange_free(exchange);
    }

    sasl_status step(slice token)
    {
        buffer out{};
        sasl_status status = sasl_step(exchange, token, &out);
        reply = take_text(&out);
        snprintf(exchange->nonce, sizeof exchange->nonce, "nonce");
        snprintf(exchange->proof, sizeof exchange->proof, "proof");
        return status;
    }
};

// Both ends get every token.
static bool run_digest_md5(const std::string &input)
{
    bool done = false;
    for (bool dials : {false, true}) {
        DigestEnd end(dials);
        for (const Piece &token : split(input))
            done |= end.step(token.bytes()) == SASL_DONE;
        const char *user = end.exchange->authenticated;
        ASSERT(user == nullptr || strcmp(user, "bob") == 0);
    }
    return done;
}

static Inputs digest_md5_seeds()
{
    std::string challenge = R"(realm="zk-sasl-md5",nonce="nonce",charset=utf-8,algorithm=md5-sess)";
    DigestEnd dialler(true);
    dialler.step(bytes_of(challenge));
    return {dialler.reply, join({challenge, "rspauth=proof"})};
}

static Inputs digest_md5_cases()
{
    return {digest_md5_seeds()[0] + ", authzid = \"\\\"\xc3\xa9\"", "username=\"\\"};
}

const Target jaas_target = {"jaas", run_jaas, jaas_seeds, nullptr};
const Target jks_target = {"jks", run_jks, jks_seeds, nullptr};
const Target digest_md5_target = {"digest-md5", run_digest_md5, digest_md5_seeds, digest_md5_cases};
