install(TARGETS tracepipe)
