cmake_minimum_required(VERSION 3.13)
project(tracemill_examples C CXX)

find_package(tracemill 0.1 REQUIRED)

add_executable(shop shop.c)
target_link_libraries(shop tracemill::record)

add_executable(jobs jobs.cpp)
target_link_libraries(jobs tracemill::record_static)

add_executable(sum sum.c)
target_link_libraries(sum tracemill::read)
