// The program that docs/manual.md profiles: a shop with one of each common memory problem. usage: shop [ORDERS]
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

struct Order {
  int id = 0;
  int cents = 0;
  std::string customer;
};

std::vector<Order> load_orders(int count) {
  std::vector<Order> orders;
  for (int id = 0; id < count; ++id) {
    std::string customer = "customer number " + std::to_string(id % 5000);
    orders.push_back({id, id % 997, std::move(customer)});
  }
  return orders;
}

// Copies the name, to use it once.
std::map<std::string, long> sum_by_customer(const std::vector<Order>& orders) {
  std::map<std::string, long> sums;
  for (const Order& order : orders) {
    const std::string key = order.customer.substr(0, 40);
    sums[key] += order.cents;
  }
  return sums;
}

// Forgets to free the line.
void print_invoice(std::FILE* file, const std::string& customer, long cents) {
  char* line = static_cast<char*>(std::malloc(256));
  std::snprintf(line, 256, "%s owes %ld cents\n", customer.c_str(), cents);
  std::fputs(line, file);
}

int main(int argc, char** argv) {
  const std::vector<Order> orders = load_orders(argc > 1 ? std::atoi(argv[1]) : 400000);
  std::FILE* invoices = std::tmpfile();
  if (invoices == nullptr) return 1;
  for (const auto& [customer, cents] : sum_by_customer(orders)) print_invoice(invoices, customer, cents);
  return std::fclose(invoices);
}
