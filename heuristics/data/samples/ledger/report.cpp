// Summaries of a book, registered by name before main starts.
#include "ledger.h"

namespace ledger {
namespace {

const char *kind_name(Kind kind) {
    switch (kind) {
    case Kind::Asset: return "assets";
    case Kind::Liability: return "liabilities";
    case Kind::Income: return "income";
    case Kind::Expense: return "expenses";
    }
    return "other";
}

Row subtotal(const Book &book, Kind kind, int sign) {
    Cents total = sum(book.accounts(), [&](const auto &a) { return a.second.kind == kind ? a.second.balance : 0; });
    return {kind_name(kind), sign * natural(kind, total)};
}

struct TrialBalance final : Report {
    std::vector<Row> rows(const Book &book) const override {
        std::vector<Row> result;
        for (const auto &[name, account] : book.accounts())
            if (account.balance != 0) result.push_back({name, account.balance});
        return result;
    }
};

template <Kind Plus, Kind Minus> struct Difference final : Report {
    std::vector<Row> rows(const Book &book) const override {
        return {subtotal(book, Plus, 1), subtotal(book, Minus, -1)};
    }
    const char *footer() const override { return "net"; }
};

struct CashFlow final : Report {
    std::vector<Row> rows(const Book &book) const override {
        Cents quarters[4] = {};
        for (const Entry &entry : book.entries()) quarters[(entry.month - 1) / 3] += effect(entry, "cash");
        std::vector<Row> result;
        for (int q = 0; q < 4; q++) result.push_back({std::string{'Q', static_cast<char>('1' + q)}, quarters[q]});
        return result;
    }
};

struct Registry {
    std::map<std::string, std::unique_ptr<Report>> reports;
    template <class T> void add(const char *name) { reports[name] = std::make_unique<T>(); }
    Registry() {
        add<TrialBalance>("trial");
        add<Difference<Kind::Income, Kind::Expense>>("profit");
        add<Difference<Kind::Asset, Kind::Liability>>("worth");
        add<CashFlow>("cash");
    }
} registry;

void append_cell(std::string &out, const std::string &label, Cents amount, const char *separator) {
    out += label;
    out += ' ';
    out += format_money(amount);
    out += separator;
}

} // namespace

std::string Report::render(const Book &book) const {
    std::string out;
    for (const Row &row : rows(book)) append_cell(out, row.label, row.amount, "; ");
    append_cell(out, footer(), total(book), "");
    return out;
}

const Report &find_report(const std::string &name) { return *require(registry.reports, name, "no such report"); }

} // namespace ledger
