// Keeps a year of accounts, then checks the reports and the entries that must be refused.
#include "ledger.h"
#include <cstdio>

using namespace ledger;

static int checks, failures;

static void check(bool ok, const char *what) {
    checks++;
    if (!ok) failures++, std::printf("FAILED: %s\n", what);
}

template <class Expected = Error, class Action> static void refuses(const char *message, Action action) {
    try {
        action();
        check(false, message);
    } catch (const Expected &error) {
        check(std::string(error.what()) == message, message);
    }
}

static void check_report(const Book &book, const char *name, Cents expected) {
    const Report &report = find_report(name);
    check(report.total(book) == expected, name);
    std::printf("%s: %s\n", name, report.render(book).c_str());
}

static void keep_accounts(Book &book) {
    book.open("cash", Kind::Asset);
    book.open("loan", Kind::Liability);
    book.open("sales", Kind::Income);
    for (const char *name : {"rent", "power", "water"}) book.open(name, Kind::Expense);
    book.add_rule(posting_limit(2000000));
    book.add_rule(minimum_balance("cash", 0));
    book.transfer(1, "borrow", "loan", "cash", 500000);
    for (int month = 1; month <= 12; month++) {
        book.transfer(month, "takings", "sales", "cash", 100000 + 1000 * month);
        book.transfer(month, "lease", "cash", "rent", 60000);
        book.split(month, "utilities", "cash", {"power", "water"}, 10001);
    }
    book.reverse("lease", 12);
}

int main() {
    Book book;
    keep_accounts(book);
    refuses("already open: cash", [&] { book.open("cash", Kind::Asset); });
    refuses("no such account: gold", [&] { book.transfer(1, "buy", "cash", "gold", 1); });
    refuses("bad month: late", [&] { book.transfer(13, "late", "cash", "rent", 1); });
    refuses("unbalanced: typo", [&] { book.post({1, "typo", {{"cash", -10}, {"rent", 100}}}); });
    refuses("no such report: tax", [] { find_report("tax"); });
    refuses<RuleViolation>("over the limit: (30,000.00)", [&] { book.transfer(1, "big", "loan", "cash", 3000000); });
    refuses<RuleViolation>("balance too low: (20.12)", [&] { book.transfer(1, "all", "cash", "rent", 1000000); });

    check(book.balance("power") - book.balance("water") == 12, "odd cents go to the first account");
    check(sum(book.entries(), [](const Entry &e) { return effect(e, "rent"); }) == book.balance("rent"), "journal");
    check(format_money(5) == "0.05" && format_money(-123456789) == "(1,234,567.89)", "formatting");
    check_report(book, "trial", 0);
    check_report(book, "profit", 497988);
    check_report(book, "worth", 497988);
    check_report(book, "cash", 997988);
    std::printf("ledger: %d checks, %d failed\n", checks, failures);
    return failures != 0;
}
