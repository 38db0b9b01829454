// The names that users and files know for an enum declared with BOOST_DEFINE_ENUM_CLASS: kCenterCrop is "center-crop".
#pragma once

#include <boost/describe/enum.hpp>
#include <boost/describe/enumerators.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace avocet {

std::string kebab_case(std::string_view enumerator);

// Throws, listing the names, if `name` is not among them.
size_t index_of_name(std::span<const std::string> names, std::string_view name);

// In declaration order, which is also the order of the values.
template <typename Enum>
const std::vector<std::string>& enum_names() {
  static const auto names = []<template <typename...> typename List, typename... Each>(List<Each...>) {
    return std::vector<std::string>{kebab_case(Each::name)...};
  }(boost::describe::describe_enumerators<Enum>());
  return names;
}

template <typename Enum>
const std::string& name_of(Enum value) {
  return enum_names<Enum>().at(static_cast<size_t>(value));
}

template <typename Enum>
Enum parse_enum(std::string_view name) {
  return static_cast<Enum>(index_of_name(enum_names<Enum>(), name));
}

}  // namespace avocet
