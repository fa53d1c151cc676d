#include "cli/lsp/workspace.hpp"

#include <set>

#include "cli/inputs.hpp"
#include "cli/lsp/places.hpp"
#include "compiler/data/files.hpp"

namespace sepset::cli::lsp {
namespace {

bool may_import(const std::string& text) { return text.find("import") != std::string::npos; }

}  // namespace

std::shared_ptr<const Document> Workspace::make(Source source) const {
  std::vector<Source> unsaved;
  for (const auto& [uri, version] : open_) {
    const Source& other = *version.document->source();
    if (other.name != source.name && may_import(source.text)) unsaved.push_back(other);
  }
  if (may_import(source.text)) unsaved.push_back(source);  // so that a cycle is seen as one
  return std::make_shared<const Document>(std::move(source), std::move(unsaved));
}

void Workspace::check_importers(const std::string& changed, bool whole) {
  for (auto& [uri, version] : open_) {
    if (uri == changed || !may_import(version.document->source()->text)) continue;
    version.document = make(*version.document->source());
    checker_.submit(version, whole);
  }
}

void Workspace::set(const std::string& uri, std::int64_t version, std::string text, bool whole) {
  checker_.submit(open_[uri] = {uri, version, make({path_of(uri), std::move(text)})}, whole);
  check_importers(uri, whole);
}

void Workspace::save(const std::string& uri) {
  if (const Checker::Version* version = find(uri))
    set(uri, version->number, version->document->source()->text, true);
}

void Workspace::close(const std::string& uri) {
  open_.erase(uri);
  checker_.forget(uri);
  check_importers(uri, true);
}

const Checker::Version* Workspace::find(const std::string& uri) const {
  const auto found = open_.find(uri);
  return found == open_.end() ? nullptr : &found->second;
}

std::string Workspace::uri_for(const std::string& path) const {
  const std::string identity = file_identity(path);
  for (const auto& [uri, version] : open_) {
    const std::string& name = version.document->source()->name;
    if (name == path || (!identity.empty() && file_identity(name) == identity)) return uri;
  }
  return uri_of(path);
}

std::vector<std::shared_ptr<const Document>> Workspace::users_of(
    const std::shared_ptr<const Document>& document, const Referent& referent) const {
  std::vector<std::shared_ptr<const Document>> users{document};
  const Source* const home = referent.declaration.source;
  if (home == nullptr || referent.kind == NameKind::query || referent.kind == NameKind::local)
    return users;

  std::set<std::string> seen{file_identity(document->source()->name)};
  for (const auto& [uri, version] : open_) {
    if (seen.insert(file_identity(version.document->source()->name)).second)
      users.push_back(version.document);
  }
  std::vector<std::filesystem::path> files{home->name};
  std::error_code unreadable;
  for (const std::filesystem::path& folder : folders_) {
    if (!is_directory(folder, unreadable)) continue;
    std::ranges::move(
        models_below(folder, std::filesystem::directory_options::skip_permission_denied),
        std::back_inserter(files));
  }
  for (const auto& entry :
       std::filesystem::directory_iterator(files[0].parent_path(), unreadable)) {
    if (extension_of(entry.path()) == ".sep") files.push_back(entry.path());
  }
  for (const std::filesystem::path& path : files) {
    if (!is_regular_file(path, unreadable) || !seen.insert(file_identity(path)).second) continue;
    try {
      users.push_back(make({path.string(), read_text(path)}));
    } catch (const InputError&) {
      continue;  // it is no model
    }
  }
  // A file's queries are not among what it gives its importers, so it is read by itself too.
  std::erase_if(users, [&](const std::shared_ptr<const Document>& user) {
    const Source& source = *user->source();
    return user != document && file_identity(source.name) != file_identity(home->name) &&
           !may_import(source.text);
  });
  return users;
}

}  // namespace sepset::cli::lsp
