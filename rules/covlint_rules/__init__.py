"""The rules, one module for each family. The registry loads every `@define_rule` in this
package.
"""
