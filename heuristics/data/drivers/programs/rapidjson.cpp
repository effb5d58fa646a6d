// Parses JSON into a document, edits it through JSON pointers, writes it in two styles, and parses it again.
#include <string>
#include <vector>

#include "../embedded/embedded.h"
#include "rapidjson/document.h"
#include "rapidjson/error/en.h"
#include "rapidjson/pointer.h"
#include "rapidjson/prettywriter.h"

using namespace rapidjson;

static Document parse_text(const char *text) {
    Document document;
    document.Parse<kParseFullPrecisionFlag | kParseValidateEncodingFlag | kParseTrailingCommasFlag>(text);
    return document;
}

template <typename Formatter> static void check_round_trip(const Document &document) {
    StringBuffer buffer;
    Formatter formatter(buffer);
    REQUIRE(document.Accept(formatter) && parse_text(buffer.GetString()) == document);
    record_bytes(buffer.GetString(), buffer.GetSize());
}

int main() {
    static const char *const patterns[] = {
        "{\"id\": %, \"name\": \"$\", \"position\": [%.%, -%.%e-3], \"parent\": null},",
        "{\"id\": -%, \"note\": \"^\\n\\u00e9 \xe2\x82\xac\", \"tags\": [\"$\", \"$\"], \"active\": true},",
        "{\"id\": %%%, \"size\": {\"width\": %, \"height\": %}, \"rows\": [[%, %], [], [false]]},",
    };
    std::string text = "[";
    std::vector<char> records(4000);
    for (uint32_t count = 5 + random_below(10); count; count--) {
        const char *pattern = CHOOSE(patterns);
        text.append(records.data(), expand_pattern(records.data(), random_below(3000), pattern));
    }
    Document truncated = parse_text(text.c_str()), document = parse_text((text + "]").c_str());
    REQUIRE(truncated.HasParseError() && !document.HasParseError());
    const char *message = GetParseError_En(truncated.GetParseError());
    record_bytes(message, strlen(message));
    for (SizeType index = 0; index < document.Size(); index += 1 + random_below(4)) {
        std::string path = "/" + std::to_string(index);
        int64_t id = document[index]["id"].GetInt64();
        Pointer((path + "/history/0").c_str()).Set(document, id);
        REQUIRE(Pointer((path + "/id").c_str()).Erase(document) && !document[index].HasMember("id"));
        REQUIRE(document[index]["history"][0] == id);
    }
    check_round_trip<Writer<StringBuffer>>(document);
    check_round_trip<PrettyWriter<StringBuffer>>(document);
    return report();
}
