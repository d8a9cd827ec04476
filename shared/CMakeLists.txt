add_subdirectory(support)
add_subdirectory(channel)
add_subdirectory(ledger)
add_subdirectory(symbols)
