add_library(faulty_disk STATIC faulty_disk.c disk_file.c)
target_link_libraries(faulty_disk PUBLIC paddock_storage)
