// images.h: writes tree images by hand, for states that no short history reaches.
#pragma once

#include "tests/unit/core/requests.h"

struct ImageNode {
    std::string path;
    int64_t czxid = 0, pzxid = 0, owner = 0, acl_key = -1;
    int32_t version = 0, cversion = 0, aversion = 0;
};

// Lists no session and no ACL. The root comes first.
inline tree *load_nodes(const std::vector<ImageNode> &nodes)
{
    std::string image = i32(0) + i32(0);
    for (const ImageNode &n : nodes)
        image += str(n.path) + str("") + i64(n.acl_key) + i64(n.czxid) + i64(n.czxid) + i64(0) +
                 i64(0) + i32(n.version) + i32(n.cversion) + i32(n.aversion) + i64(n.owner) +
                 i64(n.pzxid);
    return load_image(image + str("/"));
}

inline std::string present_image(tree *t)
{
    struct tree_pin *pin = tree_pin(t);
    std::string image = image_of(pin);
    tree_unpin(pin);
    return image;
}

inline zk_stat stat_at(const tree *t, const char *path)
{
    const node *found = view_find(t, tree_view(t), slice_text(path));
    ASSERT(found != nullptr);
    return view_stat(found, view_version(found, tree_view(t)));
}
