// A double-entry ledger with pluggable rules and reports.
#ifndef LEDGER_H
#define LEDGER_H
#include <cstdint>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace ledger {

using Cents = std::int64_t;
enum class Kind { Asset, Liability, Income, Expense };

struct Error : std::runtime_error {
    Error(const char *problem, const std::string &subject) : std::runtime_error(problem + (": " + subject)) {}
};
struct RuleViolation : Error {
    using Error::Error;
};

struct Account { Kind kind; Cents balance; };
struct Posting { std::string account; Cents amount; }; // Debits are positive.
struct Entry { int month; std::string memo; std::vector<Posting> postings; };

inline Cents magnitude(Cents amount) { return amount < 0 ? -amount : amount; }

// The amount with the sign a reader expects for this kind of account.
inline Cents natural(Kind kind, Cents amount) {
    return kind == Kind::Asset || kind == Kind::Expense ? amount : -amount;
}

inline std::string format_money(Cents amount) {
    std::string text;
    Cents rest = magnitude(amount);
    for (int place = 0; rest || place < 3; place++, rest /= 10) {
        if (place % 3 == 2) text.insert(0, 1, place == 2 ? '.' : ',');
        text.insert(0, 1, static_cast<char>('0' + rest % 10));
    }
    return amount < 0 ? "(" + text + ")" : text;
}

template <class Range, class Measure> Cents sum(const Range &range, Measure measure) {
    Cents total = 0;
    for (const auto &item : range) total += measure(item);
    return total;
}

template <class Map> auto &require(Map &map, const std::string &key, const char *problem) {
    auto found = map.find(key);
    if (found == map.end()) throw Error(problem, key);
    return found->second;
}

inline Cents effect(const Entry &entry, const std::string &account) {
    return sum(entry.postings, [&](const Posting &p) { return p.account == account ? p.amount : 0; });
}

class Book;

struct Rule {
    virtual ~Rule() = default;
    virtual void enforce(const Book &book, const Entry &entry) const = 0;
};
std::unique_ptr<Rule> minimum_balance(std::string account, Cents minimum);
std::unique_ptr<Rule> posting_limit(Cents limit);

class Book {
public:
    void open(const std::string &name, Kind kind);
    void add_rule(std::unique_ptr<Rule> rule) { rules_.push_back(std::move(rule)); }
    // Leaves the book unchanged if the entry is refused.
    void post(Entry entry);
    void transfer(int month, const char *memo, const char *from, const char *to, Cents amount);
    void split(int month, const char *memo, const char *from, const std::vector<std::string> &to, Cents amount);
    void reverse(const std::string &memo, int month);

    const Account &account(const std::string &name) const { return require(accounts_, name, "no such account"); }
    Cents balance(const std::string &name) const {
        const Account &a = account(name);
        return natural(a.kind, a.balance);
    }
    const std::map<std::string, Account> &accounts() const { return accounts_; }
    const std::vector<Entry> &entries() const { return entries_; }

private:
    std::map<std::string, Account> accounts_;
    std::vector<Entry> entries_;
    std::vector<std::unique_ptr<Rule>> rules_;
};

struct Row { std::string label; Cents amount; };

struct Report {
    virtual ~Report() = default;
    virtual std::vector<Row> rows(const Book &book) const = 0;
    virtual const char *footer() const { return "total"; }
    Cents total(const Book &book) const {
        return sum(rows(book), [](const Row &row) { return row.amount; });
    }
    std::string render(const Book &book) const;
};
const Report &find_report(const std::string &name);

} // namespace ledger
#endif
