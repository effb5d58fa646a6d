// Validates entries and posts them to accounts.
#include "ledger.h"

namespace ledger {
namespace {

class MinimumBalance final : public Rule {
public:
    MinimumBalance(std::string account, Cents minimum) : account_(std::move(account)), minimum_(minimum) {}
    void enforce(const Book &book, const Entry &entry) const override {
        Cents change = natural(book.account(account_).kind, effect(entry, account_));
        Cents after = book.balance(account_) + change;
        if (change < 0 && after < minimum_) throw RuleViolation("balance too low", format_money(after));
    }

private:
    std::string account_;
    Cents minimum_;
};

class PostingLimit final : public Rule {
public:
    explicit PostingLimit(Cents limit) : limit_(limit) {}
    void enforce(const Book &, const Entry &entry) const override {
        for (const Posting &p : entry.postings)
            if (magnitude(p.amount) > limit_) throw RuleViolation("over the limit", format_money(p.amount));
    }

private:
    Cents limit_;
};

void insist(bool condition, const char *problem, const std::string &subject) {
    if (!condition) throw Error(problem, subject);
}

void validate(const Book &book, const Entry &entry) {
    insist(entry.month >= 1 && entry.month <= 12, "bad month", entry.memo);
    insist(entry.postings.size() >= 2, "too few postings", entry.memo);
    insist(sum(entry.postings, [](const Posting &p) { return p.amount; }) == 0, "unbalanced", entry.memo);
    for (const Posting &p : entry.postings) book.account(p.account);
}

void add_posting(Entry &entry, std::string account, Cents amount) {
    if (amount != 0) entry.postings.push_back({std::move(account), amount});
}

} // namespace

std::unique_ptr<Rule> minimum_balance(std::string account, Cents minimum) {
    return std::make_unique<MinimumBalance>(std::move(account), minimum);
}

std::unique_ptr<Rule> posting_limit(Cents limit) { return std::make_unique<PostingLimit>(limit); }

void Book::open(const std::string &name, Kind kind) {
    insist(accounts_.emplace(name, Account{kind, 0}).second, "already open", name);
}

void Book::post(Entry entry) {
    validate(*this, entry);
    for (const auto &rule : rules_) rule->enforce(*this, entry);
    entries_.push_back(std::move(entry));
    for (const Posting &p : entries_.back().postings)
        require(accounts_, p.account, "no such account").balance += p.amount;
}

void Book::transfer(int month, const char *memo, const char *from, const char *to, Cents amount) {
    Entry entry{month, memo, {}};
    add_posting(entry, from, -amount);
    add_posting(entry, to, amount);
    post(std::move(entry));
}

void Book::split(int month, const char *memo, const char *from, const std::vector<std::string> &to, Cents amount) {
    Entry entry{month, memo, {}};
    insist(!to.empty() && amount > 0, "nothing to split", entry.memo);
    add_posting(entry, from, -amount);
    Cents parts = static_cast<Cents>(to.size()), index = 0;
    for (const std::string &name : to) add_posting(entry, name, amount / parts + (index++ < amount % parts));
    post(std::move(entry));
}

void Book::reverse(const std::string &memo, int month) {
    for (const Entry &original : entries_) {
        if (original.memo != memo) continue;
        Entry entry{month, "reversal of " + memo, {}};
        for (const Posting &p : original.postings) add_posting(entry, p.account, -p.amount);
        return post(std::move(entry));
    }
    throw Error("no such entry", memo);
}

} // namespace ledger
