#include "base/host/elf_symbols.h"

#include <elf.h>

#include <stdexcept>

namespace foothill {
namespace {

// Throws std::out_of_range past the end.
template <class T>
T item_at(std::string_view table, size_t index = 0) {
  T item;
  if (table.copy(reinterpret_cast<char*>(&item), sizeof item, index * sizeof item) != sizeof item)
    throw std::out_of_range("ELF");
  return item;
}

}  // namespace

std::set<std::string, std::less<>> exported_functions(std::string_view file) try {
  const auto header = item_at<Elf64_Ehdr>(file);
  if (!file.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64) return {};
  const auto section = [&](size_t index) { return item_at<Elf64_Shdr>(file.substr(header.e_shoff), index); };
  const auto contents = [&](const Elf64_Shdr& of) { return file.substr(of.sh_offset, of.sh_size); };
  std::set<std::string, std::less<>> exported;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    if (section(index).sh_type != (header.e_type == ET_DYN ? SHT_DYNSYM : SHT_SYMTAB)) continue;
    const std::string_view symbols = contents(section(index));
    const std::string_view names = contents(section(section(index).sh_link));
    for (size_t place = 0; place < symbols.size() / sizeof(Elf64_Sym); ++place) {
      const auto symbol = item_at<Elf64_Sym>(symbols, place);
      const std::string_view name = names.substr(symbol.st_name);
      if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
          ELF64_ST_BIND(symbol.st_info) != STB_LOCAL)
        exported.emplace(name.substr(0, name.find('\0')));
    }
  }
  return exported;
} catch (const std::out_of_range&) {
  return {};
}

}  // namespace foothill
