func postage(grams: Int) -> Int {
    if grams > 500 {
        return 7
    }
    return 2
}

print(postage(grams: CommandLine.arguments.count))
