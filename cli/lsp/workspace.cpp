#include "cli/lsp/workspace.hpp"

#include <algorithm>
#include <set>

#include "cli/inputs.hpp"
#include "cli/lsp/places.hpp"
#include "compiler/api/source_edits.hpp"
#include "compiler/data/files.hpp"

namespace sepset::cli::lsp {
namespace {

bool may_import(const std::string& text) { return text.find("import") != std::string::npos; }

std::vector<Problem> errors_in(const Document& document) {
  QuickCheck quick;
  std::vector<Problem> problems = document.check({.threads = 1}, &quick).problems;
  std::erase_if(problems, [](const Problem& one) {
    return one.diagnostic.severity != Diagnostic::Severity::error;
  });
  return problems;
}

}  // namespace

std::shared_ptr<const Document> Workspace::make(Source source) const {
  std::vector<Source> unsaved;
  if (may_import(source.text)) {
    for (const auto& [uri, version] : open_) {
      const Source& other = *version.document->source();
      if (other.name != source.name) unsaved.push_back(other);
    }
    unsaved.push_back(source);  // so that a cycle is seen as one
  }
  return std::make_shared<const Document>(std::move(source), std::move(unsaved));
}

bool Workspace::is_current(const SharedSource& imported) const {
  if (!imported) return false;
  if (const Checker::Version* edited = find(uri_for(imported->name)))
    return edited->document->source()->text == imported->text;
  try {
    return read_text(imported->name) == imported->text;
  } catch (const InputError&) {
    return false;
  }
}

void Workspace::refresh(bool whole, const std::string& except) {
  for (auto& [uri, version] : open_) {
    if (uri == except) continue;
    const std::vector<SharedSource> before = version.document->imports();
    if (std::ranges::all_of(before, [&](const SharedSource& one) { return is_current(one); }))
      continue;
    const std::shared_ptr<const Document> now = make(*version.document->source());
    const auto is_same = [](const SharedSource& a, const SharedSource& b) {
      return a && b ? a->text == b->text : a == b;
    };
    if (std::ranges::equal(before, now->imports(), is_same)) continue;  // it fails as it did
    version.document = now;
    checker_.submit(version, whole);
  }
}

void Workspace::set(const std::string& uri, std::int64_t version, std::string text, bool whole) {
  checker_.submit(open_[uri] = {uri, version, make({path_of(uri), std::move(text)})}, whole);
  std::ignore = open_[uri].document->imports();  // so that it has read what its check reads
  refresh(whole, uri);
}

void Workspace::save(const std::string& uri) {
  const Checker::Version* saved = find(uri);
  if (saved == nullptr) return;
  set(uri, saved->number, saved->document->source()->text, true);
  const auto is_saved = [&](const SharedSource& one) { return one && uri_for(one->name) == uri; };
  for (const auto& [other, version] : open_) {
    if (std::ranges::any_of(version.document->imports(), is_saved)) checker_.submit(version, true);
  }
}

void Workspace::close(const std::string& uri) {
  open_.erase(uri);
  checker_.forget(uri);
  refresh(true);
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
  if (home == nullptr || referent.kind == NameKind::query) return users;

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

void Workspace::require_no_new_error(std::span<const std::shared_ptr<const Document>> users,
                                     std::span<const TextEdit> edits) const {
  std::map<std::string, std::pair<const Source*, SourceEdits>> files;  // by identity
  for (const TextEdit& edit : edits) {
    auto& [source, changes] = files[file_identity(edit.span.source->name)];
    source = edit.span.source;
    changes.replace(edit.span.begin, edit.span.end, edit.text);
  }
  std::vector<Source> texts;  // the first of a name counts
  texts.reserve(files.size() + open_.size());
  for (auto& [identity, file] : files)
    texts.push_back({file.first->name, file.second.apply(file.first->text)});
  for (const auto& [uri, version] : open_) texts.push_back(*version.document->source());

  for (const std::shared_ptr<const Document>& user : users) {
    const auto is_edited = [&](const SharedSource& one) {
      return one && files.contains(file_identity(one->name));
    };
    if (!is_edited(user->source()) && std::ranges::none_of(user->imports(), is_edited)) continue;
    Source source = *user->source();
    if (const auto own = files.find(file_identity(source.name)); own != files.end())
      source.text = own->second.second.apply(source.text);
    const std::vector<Problem> after = errors_in(Document(source, texts));
    if (after.empty() || after.size() <= errors_in(*user).size()) continue;
    throw InputError("that would be an error in " + source.name + ": " +
                     after.back().diagnostic.message);
  }
}

}  // namespace sepset::cli::lsp
