add_executable(opencsd-alone opencsd_alone.cpp)
target_link_libraries(opencsd-alone PRIVATE tracepipe_pipeline)
set_target_properties(opencsd-alone PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(crowd crowd.cpp)
target_link_libraries(crowd PRIVATE test_synth)
set_target_properties(crowd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(fleet-host fleet_host.cpp)
target_link_libraries(fleet-host PRIVATE test_synth)
set_target_properties(fleet-host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
