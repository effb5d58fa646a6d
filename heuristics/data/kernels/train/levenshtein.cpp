// A spelling checker: finds the word of a dictionary with the least edit distance.
#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "../workload.h"

enum { WORDS = 500, ROUNDS = 420 };

static int edit_distance(const std::string &from, const std::string &to, std::vector<int> &row) {
    row.resize(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (char letter : from) {
        int diagonal = row[0]++;
        for (size_t j = 1; j <= to.size(); j++) {
            int replaced = diagonal + (letter != to[j - 1]);
            diagonal = row[j];
            row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
        }
    }
    return row.back();
}

static std::string random_word() {
    std::string word(3 + random_below(10), ' ');
    for (char &letter : word) letter = "eetaoinshrdlucmw"[random_below(16)];
    return word;
}

int main() {
    std::vector<std::string> dictionary(WORDS);
    std::generate(dictionary.begin(), dictionary.end(), random_word);
    std::vector<int> row, distances(WORDS);
    for (int round = 0; round < ROUNDS; round++) {
        const std::string typed = random_word();
        std::transform(dictionary.begin(), dictionary.end(), distances.begin(),
                       [&](const std::string &word) { return edit_distance(typed, word, row); });
        record(std::min_element(distances.begin(), distances.end()) - distances.begin());
        record(std::accumulate(distances.begin(), distances.end(), 0));
    }
    return report();
}
