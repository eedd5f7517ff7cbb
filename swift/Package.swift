// swift-tools-version:5.9
import PackageDescription

let package = Package(
    name: "Pocketburst",
    platforms: [.iOS(.v17)],
    products: [.library(name: "Pocketburst", targets: ["Pocketburst"])],
    targets: [
        .binaryTarget(name: "CPocketburst", path: "CPocketburst.xcframework"),
        .target(name: "Pocketburst", dependencies: ["CPocketburst"]),
    ]
)
