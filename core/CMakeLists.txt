paddock_library(core ck isal xxhash unistring crypto)
