module github.com/godwit/godwit/internal/kernel/_gen

go 1.27.0
