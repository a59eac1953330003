#include <cctz/time_zone.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <string>

#include <unistd.h>

extern "C" {
#include "engine/data/zone_rules.h"
}

struct ZoneRules {
    cctz::time_zone zone;
};

namespace {

/* The name becomes a path. It cannot leave the database, and no file has two spellings. */
bool is_well_formed(const std::string &name) {
    auto is_allowed = [](char byte) {
        return byte_is_letter(byte) || byte_is_digit(byte) || byte == '/' || byte == '_' || byte == '-' || byte == '+';
    };
    return std::all_of(name.begin(), name.end(), is_allowed) && byte_is_letter(name[0]) && name.back() != '/' &&
           name.find("//") == std::string::npos;
}

} // namespace

const ZoneRules *zone_rules_find(Span name) {
    static std::mutex lock;
    static auto &known = *new std::map<std::string, ZoneRules>; /* never destroyed, as threads may outlive main */
    std::string key(name.bytes, static_cast<size_t>(name.length));
    std::lock_guard<std::mutex> guard(lock);
    auto found = known.find(key);
    if (found != known.end()) return &found->second;
    /* CCTZ remembers every name that it fails to load, so it is given only those that exist. */
    std::string path = "/usr/share/zoneinfo/" + key;
    ZoneRules rules;
    if (!is_well_formed(key) || access(path.c_str(), R_OK) != 0 || !cctz::load_time_zone(path, &rules.zone))
        return nullptr;
    return &(known[key] = rules);
}

int zone_rules_offset_at(const ZoneRules *rules, int64_t utc) {
    return rules->zone.lookup(cctz::time_point<cctz::seconds>(cctz::seconds(utc))).offset;
}

int zone_rules_offset_at_local(const ZoneRules *rules, int64_t local) {
    return static_cast<int>(local - rules->zone.lookup(cctz::civil_second() + local).pre.time_since_epoch().count());
}
