#include "tests/fuzz/fuzz.h"

extern "C" {
#include "core/tree/path.h"
}

static constexpr std::string_view MARK = "\xfe~|";

std::vector<Piece> split(const std::string &input)
{
    std::vector<Piece> pieces;
    std::string_view rest = input;
    for (size_t end; (end = rest.find(MARK)) != rest.npos; rest.remove_prefix(end + MARK.size()))
        pieces.emplace_back(rest.substr(0, end));
    pieces.emplace_back(rest);
    return pieces;
}

std::string join(const Inputs &pieces)
{
    std::string input;
    for (const std::string &piece : pieces)
        input += (&piece == pieces.data() ? "" : std::string(MARK)) + piece;
    return input;
}

std::vector<Op> sample_writes()
{
    std::string open = text_of(acl_open());
    return {
        {OP_CREATE_SESSION, i32(10000)},
        create_op("/a", "data"),
        {OP_CREATE2, create_op("/a/b").body},
        create_op("/a/e", "", CREATE_EPHEMERAL),
        create_op("/a/s", "", CREATE_EPHEMERAL_SEQUENTIAL),
        create_op("/c", "", CREATE_CONTAINER),
        {OP_CREATE_TTL, create_op("/t", "", CREATE_TTL).body + i64(1)},
        create_op("/zookeeper/quota/a"),
        create_op("/zookeeper/quota/a/zookeeper_limits", "count=9,bytes=-1=;byteHardLimit=90"),
        create_op("/zookeeper/quota/a/zookeeper_stats", "count=0,bytes=0"),
        set_op("/a", "more"),
        {OP_SET_ACL, str("/a/b") + one_entry_acl(PERM_ALL, "ip", "127.0.0.0/8") + i32(ANY_VERSION)},
        multi_op({create_op("/c/x"), {OP_CHECK, str("/a") + i32(1)}, delete_op("/c/x")}),
        multi_op({set_op("/a", "no"), delete_op("/missing")}),
        create_op("/a"),
        delete_op("/a/b"),
        {OP_CLOSE_SESSION, ""},
    };
}

std::string image_of(tree *t)
{
    struct tree_pin *pin = tree_pin(t);
    std::string image = image_of(pin);
    tree_unpin(pin);
    return image;
}

void check_round_trip(tree *t)
{
    tree *copy = load_image(image_of(t));
    ASSERT(copy != nullptr && tree_digest(copy) == tree_digest(t));
    tree_destroy(copy);
}

// Only a forged file has such a node. Closing its session then stops the server as diverged.
static bool has_undeletable_ephemeral(const tree *t)
{
    uint64_t view = tree_view(t);
    for (const node *s = view_first_session(t, view); s; s = view_next_sibling(s, view)) {
        for (const node *n = view_first_owned(s, view); n; n = view_next_owned(n, view)) {
            if (path_is_special(path_as_shown(node_path(n))) || view_first_child(n, view))
                return true;
        }
    }
    return false;
}

void lead(tree *t)
{
    bool forged = has_undeletable_ephemeral(t);
    prepare_options options{{true, true}, true, true, true, false, 1 << 20};
    struct preparer *preparer = preparer_create(t, &options);
    int64_t zxid = 0;
    tree_set_zxid(t, zxid);
    auto write = [&](const Op &op, int64_t session) {
        write_request request{session, 0, op.opcode, bytes_of(op.body), SLICE_NULL};
        prepare_context context{++zxid, 1000};
        buffer txn{};
        prepare_write(preparer, &request, &context, &txn);
        ASSERT(preparer_apply(preparer, buffer_slice(&txn), nullptr) == APPLY_OK || forged);
        buffer_free(&txn);
    };
    for (const Op &op : sample_writes())
        write(op, 1);

    Inputs due;
    auto note = [](void *paths, slice path) { ((Inputs *)paths)->push_back(text_of(path)); };
    preparer_find_reapable(preparer, 1000000, 1, 100, note, &due);
    for (const std::string &path : due)
        write({OP_DELETE_CONTAINER, path}, 0);

    std::vector<int64_t> sessions;
    uint64_t view = tree_view(t);
    for (const node *s = view_first_session(t, view); s != nullptr; s = view_next_sibling(s, view))
        sessions.push_back(session_id(s));
    for (int64_t session : sessions)
        write({OP_CLOSE_SESSION, ""}, session);
    preparer_destroy(preparer);
}
