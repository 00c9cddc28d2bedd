#pragma once

// What the manual's fragments of code take for granted. They are compiled and never linked.

#include <bulkhead/bench.hpp>
#include <bulkhead/bulkhead.hpp>
#include <fstream>
#include <iostream>
#include <numeric>

namespace manual {

namespace bh = bulkhead;
using namespace std::chrono_literals;

extern bh::Runtime rt;
extern bh::CpuPool& cpu;
extern bh::IoPool& io;
extern bh::BlockingPool& db;

using Id = int;
struct Row {};
struct Page {
  static Page empty();
};
Row query(Id id);

/// Stands for whatever a program does with a value.
void use(const auto&...) {}

namespace profiling_page {
void assemble();
void solve_row(int row);
}  // namespace profiling_page

namespace guide_page {
struct Ads {};
struct Price {};
struct Quote {};
struct Connection {
  void interrupt();
  Row query();
};
extern Price last_known;
extern std::vector<std::string> paths;
int count(int n);
void warm_cache();
std::vector<double> load();
bh::Task<int> load_product(Id id);
bh::Task<int> load_stock(Id id);
bh::Task<Ads> load_ads(Id id);
void store(const Row& row);
bh::Task<> commit(const Row& row);
Page render(int product, int stock, Ads ads);
bh::Task<std::string> hash_file(const std::string& path);
void print_line(const std::string& line);
bool more();
void step();
Quote fetch_quote();
Price convert(Quote quote);
void log(const std::string& line);
void record(std::string_view name);
}  // namespace guide_page

namespace parallel_page {
using Vertex = int;
extern std::size_t n;
extern std::vector<std::uint16_t> samples;
extern std::vector<Vertex> roots;
std::vector<Vertex> neighbours(Vertex vertex);
bool try_mark(Vertex vertex);
void load();
void solve();
}  // namespace parallel_page

namespace tbb_page {
extern std::vector<double> v;
}  // namespace tbb_page

namespace coordination_page {
extern bh::Channel<Row> rows;
extern Row row;
extern std::size_t megabytes;
extern std::vector<Id> ids;
void spill(Row row);
bh::Task<> store(Row row);
}  // namespace coordination_page

namespace io_page {
extern std::string path;
}  // namespace io_page

namespace java_page {
Page render(Row row);
}  // namespace java_page

namespace placement_page {
struct Entry {};
extern std::size_t n, m;
}  // namespace placement_page

namespace benchmarking_page {
struct Server {
  void send(int query, std::function<void()> answered);
};
extern Server server;
extern int x, query;
extern double size;
extern std::function<void()> body, serial, parallel;
int hash(int);
int old_hash(int);
int new_hash(int);
}  // namespace benchmarking_page

}  // namespace manual
