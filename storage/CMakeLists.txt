paddock_library(storage paddock_core z snappy)
