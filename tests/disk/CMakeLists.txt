add_library(faulty_disk STATIC faulty_disk.c disk_file.c disk_names.c)
target_link_libraries(faulty_disk PUBLIC paddock_storage)

add_library(storage_test_support INTERFACE)
target_link_libraries(storage_test_support INTERFACE faulty_disk)
