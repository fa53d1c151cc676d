// Starts `sepset lsp` for .sep files.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = workspace.getConfiguration("sepset").get("path") || "sepset";
  client = new LanguageClient(
    "sepset",
    "Sepset",
    { command, args: ["lsp"] },
    {
      documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "sepset" })),
      synchronize: { fileEvents: workspace.createFileSystemWatcher("**/*.sep") },
    },
  );
  return client.start();
};

exports.deactivate = () => client?.stop();
