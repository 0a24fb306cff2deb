install(TARGETS paddock paddockd RUNTIME DESTINATION bin)
install(FILES paddock.bash DESTINATION share/bash-completion/completions RENAME paddock)
install(FILES paddock.sysusers DESTINATION lib/sysusers.d RENAME paddock.conf)
install(FILES zoo.cfg alerts.yml DESTINATION share/paddock)
install(PROGRAMS zkServer.sh DESTINATION share/paddock/bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/paddock)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/paddock OPTIONAL)
install(CODE "set(staging [[${CMAKE_CURRENT_BINARY_DIR}/staging]])")
install(SCRIPT install_for_prefix.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Paddock project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "coordination server that replaces Apache ZooKeeper")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Paddock speaks ZooKeeper's client and server protocols and uses its files, so
it can replace one member of a live ensemble at a time. This package holds the
server, paddockd, and the command line, paddock. It starts nothing by itself.")
# With DESTDIR the install script sees the real prefix, not a temporary folder.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA CONFIGURE_DEPENDS debian/*)
include(CPack)
