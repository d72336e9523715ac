print(half(CommandLine.arguments.count))
