# Runs at install time, since only then is the prefix known: cmake --install --prefix may change it.
set(bin_dir ${CMAKE_INSTALL_PREFIX}/bin)
set(config_dir ${CMAKE_INSTALL_PREFIX}/etc/paddock)
if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
    set(config_dir /etc/paddock)
endif()

# An operator's settings outlive a reinstall.
if(NOT EXISTS $ENV{DESTDIR}${config_dir}/zoo.cfg)
    file(INSTALL ${CMAKE_CURRENT_LIST_DIR}/zoo.cfg DESTINATION ${config_dir})
endif()

foreach(name paddock.service paddock-backup.service as-zookeeper.conf)
    configure_file(${CMAKE_CURRENT_LIST_DIR}/${name}.in ${staging}/${name} @ONLY)
endforeach()
file(INSTALL ${staging}/paddock.service ${staging}/paddock-backup.service
     ${CMAKE_CURRENT_LIST_DIR}/paddock-backup.timer
     DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/systemd/system)
file(INSTALL ${staging}/as-zookeeper.conf DESTINATION ${CMAKE_INSTALL_PREFIX}/share/paddock)

foreach(page paddock.1 paddockd.8)
    string(REGEX REPLACE ".*\\." "man" section ${page})
    execute_process(COMMAND gzip --best --no-name --stdout ${CMAKE_CURRENT_LIST_DIR}/${page}
                    OUTPUT_FILE ${staging}/${page}.gz COMMAND_ERROR_IS_FATAL ANY)
    file(INSTALL ${staging}/${page}.gz DESTINATION ${CMAKE_INSTALL_PREFIX}/share/man/${section})
endforeach()
