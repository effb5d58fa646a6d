// Builds dictionaries of words, stores and loads them, and runs each kind of query.
#include <marisa/iostream.h>
#include <marisa/trie.h>

#include <sstream>
#include <string>
#include <vector>

#include "../embedded/embedded.h"

enum { WORD_COUNT = 3000 };

static void query_words(const marisa::Trie &trie, const std::vector<std::string> &words) {
    marisa::Agent agent;
    for (size_t i = 0; i < words.size(); i += 50) {
        agent.set_query(words[i].c_str());
        REQUIRE(trie.lookup(agent));
        agent.set_query(agent.key().id());
        trie.reverse_lookup(agent);
        REQUIRE(std::string(agent.key().ptr(), agent.key().length()) == words[i]);
        for (agent.set_query(words[i].c_str()); trie.common_prefix_search(agent);) record(agent.key().id());
        for (agent.set_query(words[i].c_str()); trie.predictive_search(agent);) record(agent.key().id());
    }
}

int main() {
    std::vector<std::string> words;
    for (char word[LONGEST_SENTENCE]; words.size() < WORD_COUNT;) words.emplace_back(word, write_word(word));
    for (int level_count = 1; level_count <= 4; level_count++) {
        marisa::Keyset keys;
        for (const std::string &word : words) keys.push_back(word.c_str(), word.size(), 1 + random_below(9));
        marisa::Trie built, loaded, mapped;
        int tail_mode = random_below(2) ? MARISA_TEXT_TAIL : MARISA_BINARY_TAIL;
        built.build(keys, level_count | tail_mode | (level_count % 2 ? MARISA_LABEL_ORDER : MARISA_WEIGHT_ORDER));
        std::stringstream stream;
        stream << built;
        std::string image = stream.str();
        REQUIRE(image.size() == built.io_size());
        stream >> loaded;
        mapped.map(image.data(), image.size());
        for (const marisa::Trie *trie : {&built, &loaded, &mapped}) query_words(*trie, words);
    }
    try {
        marisa::Trie().map("not a dictionary", 16);
    } catch (const marisa::Exception &error) {
        record(error.error_code());
        return report();
    }
    return 1;
}
