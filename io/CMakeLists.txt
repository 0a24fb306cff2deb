paddock_library(io paddock_core $<TARGET_NAME_IF_EXISTS:paddock_storage>
                $<TARGET_NAME_IF_EXISTS:paddock_consensus> Threads::Threads
                uring ssl crypto gssapi_krb5 krb5 pcre2-8 jansson event event_openssl event_pthreads systemd m)
