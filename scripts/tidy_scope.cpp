// A plugin for clang-tidy that keeps its checks out of the system headers, as clangd does.
//
// clang-tidy reports nothing in those headers, but still runs every check over them, which is most of its time. A check
// can still follow our code to a declaration there.
#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclCXX.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

namespace {

// bugprone-forward-declaration-namespace compares such a declaration with every class, the libraries' too.
bool has_unused_forward_declaration(const clang::Decl* declaration) {
  if (const auto* type = llvm::dyn_cast<clang::CXXRecordDecl>(declaration))
    return !type->isImplicit() && !type->hasDefinition() && !type->isReferenced();
  return llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(declaration) &&
         llvm::any_of(llvm::cast<clang::DeclContext>(declaration)->noload_decls(), has_unused_forward_declaration);
}

class ScopeSetter : public clang::ASTConsumer {
 public:
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> ours;
    // What is not yet loaded from the precompiled header is a library's.
    for (clang::Decl* declaration : context.getTranslationUnitDecl()->noload_decls()) {
      if (!context.getSourceManager().isInSystemHeader(declaration->getLocation())) ours.push_back(declaration);
    }
    if (llvm::none_of(ours, has_unused_forward_declaration)) context.setTraversalScope(ours);
  }
};

class ScopeAction : public clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&, llvm::StringRef) override {
    return std::make_unique<ScopeSetter>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override { return true; }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<ScopeAction> registration("tidy-scope", "Skips the system headers");

}  // namespace
