@resultBuilder enum Sum {
    static func buildBlock(_ parts: Int...) -> Int { parts.count }
    static func buildOptional(_ part: Int?) -> Int { 0 }
    static func buildEither(first: Int) -> Int { first }
    static func buildEither(second: Int) -> Int { second }
}
func say(_ word: String) -> Int { print(word); return 1 }
@Sum func built(_ flag: Bool) -> Int {
    if flag {
        say("never")
    }
    say("built") // wrong
} // wrong
@Sum func builtWithElse(_ flag: Bool) -> Int {
    if flag {
        say("never")
    } else {
    }
    say("builtWithElse")
}
func firstLarge(_ sizes: [Int]) -> Int {
    for size in sizes where size > 9 {
        return say("never") // wrong
    } // wrong
    return 0 // wrong
}
func present(_ sizes: [Int?]) {
    for case let size? in sizes.map({ $0 }) {
        print("never", size) // wrong
    } // wrong
}
func guarded(_ sizes: [Int]) {
    // for size in sizes where size > 9 {
    for size in sizes {
        guard size > 9 else { continue }
        print("never")
    }
}
_ = built(false) + builtWithElse(false) + firstLarge([1, 2])
present([nil])
guarded([1, 2])
